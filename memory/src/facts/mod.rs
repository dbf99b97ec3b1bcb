//! MEMORY.md, USER.md and the archive behind them.
