//! Reading and searching the web. Guarding, fetching, rendering and paging are separate steps.

mod extract;
mod fetch;
pub mod guard;
mod html;
mod markdown;
pub mod parser;
mod render;
mod search;

pub use extract::WebExtract;
pub use fetch::Fetcher;
pub use search::WebSearch;
