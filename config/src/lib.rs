//! The home folder, settings and text reading of Habitus (internal).
