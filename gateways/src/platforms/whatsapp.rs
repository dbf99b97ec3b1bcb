use crate::{Fault, Platform};

pub const PLATFORM: Platform = Platform {
    name: "whatsapp",
    title: "whatsapp",
    fields: &[],
    owner_hint: "",
    open: |_| Err(Fault::Setup("not written yet".into())),
};
