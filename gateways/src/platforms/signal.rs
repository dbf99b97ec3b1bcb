use crate::{Fault, Platform};

pub const PLATFORM: Platform = Platform {
    name: "signal",
    title: "signal",
    fields: &[],
    owner_hint: "",
    open: |_| Err(Fault::Setup("not written yet".into())),
};
