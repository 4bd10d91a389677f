//! From an address to its module and its unwind rule, inside a handler.

mod elf;
mod lookup;
mod map;
mod slot;
mod startup;

use sigring_core::stack::{Rule, RuleCacheView, StackTableView};

use crate::shm::Channel;
pub use lookup::Lookup;
pub use map::{CodeMap, ModuleObserver};

/// What is kept by module, and may be shared with other processes.
#[derive(Clone, Copy)]
pub struct ModuleTables<'a> {
    /// The rules that have been worked out, by module id and the file's own address.
    pub rules: &'a RuleCacheView,
    /// Each [`Description`](crate::shm::module::Description), under its id.
    pub descriptions: &'a StackTableView,
    /// Where there is a collector, which reads the modules' files.
    pub channel: Option<&'a Channel<'a>>,
}

impl<'a> ModuleTables<'a> {
    #[inline]
    pub fn of(channel: &'a Channel<'a>) -> Self {
        Self { rules: channel.rules, descriptions: channel.modules, channel: Some(channel) }
    }

    fn is_open(&self, module: u32) -> bool {
        self.channel.is_none_or(|channel| channel.module(module).is_open())
    }

    fn unmapped_rule(&self, module: u32, address: u64) -> Option<Rule> {
        let word = self.channel?.rows.find(&self.channel?.module(module).rules, address);
        (word != 0).then(|| Rule::from_bits(word))
    }
}
