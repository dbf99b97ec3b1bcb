//! The chat, through a pseudo-terminal and through pipes.

mod during_a_turn;
mod pipes;
pub mod pty;
mod remote;
mod showing;
mod typing;
