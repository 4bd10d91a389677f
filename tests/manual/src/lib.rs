//! The manual's pages, as doc tests.
#![cfg_attr(not(doctest), allow(unused_macros))]

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {$(
        #[doc = include_str!(concat!("../../../", $path))]
        mod $name {}
    )*};
}

#[cfg(doctest)]
pages! {
    readme: "README.md",
    causal: "docs/causal.md",
    counters: "docs/counters.md",
    guarantees: "docs/guarantees.md",
    handlers: "docs/handlers.md",
    profiles: "docs/profiles.md",
    record: "docs/record.md",
    stacks: "docs/stacks.md",
    waits: "docs/waits.md",
}
