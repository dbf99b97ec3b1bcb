//! Outgoing connections, which all honour the proxy settings.
