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
    causal: "docs/causal.md",
    counters: "docs/counters.md",
    guarantees: "docs/guarantees.md",
    waits: "docs/waits.md",
}

// These use the sampler, or Linux's signal contexts.
#[cfg(all(
    doctest,
    target_os = "linux",
    target_env = "gnu",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
pages! {
    readme: "README.md",
    handlers: "docs/handlers.md",
    in_process: "docs/in-process.md",
    profiles: "docs/profiles.md",
    record: "docs/record.md",
    shared_memory: "docs/shared-memory.md",
    stacks: "docs/stacks.md",
}
