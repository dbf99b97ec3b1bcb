//! Chat platforms behind one trait. An adapter only translates; the daemon holds everything that they share.

#![doc(hidden)]
