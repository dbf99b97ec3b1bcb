//! The chat, through a pseudo-terminal and through pipes.

mod during_a_turn;
mod pipes;
mod pty;
mod showing;
mod typing;
