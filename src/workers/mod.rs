//! Work that travels to other machines, and the NATS queue that carries it.
