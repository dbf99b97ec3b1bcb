//! The Agent Client Protocol's transport, for either of its roles: one message to a line, of bounded length.

use std::io;

use agent_client_protocol::Lines;
use futures_util::{Sink, SinkExt, Stream, TryStreamExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::codec::{FramedRead, FramedWrite, LinesCodec, LinesCodecError};

const LONGEST_LINE: usize = 64 << 20;

pub fn acp_lines(
    input: impl AsyncRead + Send + 'static,
    output: impl AsyncWrite + Send + 'static,
) -> Lines<impl Sink<String, Error = io::Error> + Send + 'static, impl Stream<Item = io::Result<String>> + Send + 'static>
{
    let outgoing = SinkExt::<String>::sink_map_err(FramedWrite::new(output, LinesCodec::new()), as_io);
    Lines::new(outgoing, FramedRead::new(input, LinesCodec::new_with_max_length(LONGEST_LINE)).map_err(as_io))
}

fn as_io(error: LinesCodecError) -> io::Error {
    match error {
        LinesCodecError::Io(error) => error,
        _ => io::Error::other(format!("a message is over the limit of {} MiB", LONGEST_LINE >> 20)),
    }
}
