//! A sample's labels in pprof. Some of them say which thread it is from.

use hashbrown::HashMap;

use super::{File, Result, cached};
use crate::{builder::Builder, model, pprof::Label};

/// The builder's ids of what has been seen.
#[derive(Default)]
pub struct Labels {
    threads: HashMap<ThreadLabels, u32>,
    strings: HashMap<u64, u32>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct ThreadLabels {
    name: Option<Label>,
    process: Option<Label>,
    tid: Option<Label>,
    pid: Option<Label>,
}

impl Labels {
    /// The thread, with the labels that do not name it.
    pub fn thread(
        &mut self,
        file: &File<'_>,
        labels: &[Label],
        builder: &mut Builder,
    ) -> Result<u32> {
        let (mut ids, mut others) = (ThreadLabels::default(), Vec::new());
        for label in labels {
            let field = match file.bytes(label.key)? {
                b"thread" | b"thread_name" | b"thread name" | b"thread_comm" => Some(&mut ids.name),
                b"process" | b"comm" => Some(&mut ids.process),
                b"tid" | b"thread_id" | b"thread id" => Some(&mut ids.tid),
                b"pid" => Some(&mut ids.pid),
                _ => None,
            };
            // Ours come first, so a second one of the same key is the program's own.
            match field {
                Some(field @ None) => *field = Some(*label),
                _ => others.push(self.label(file, label, builder)?),
            }
        }
        let thread = cached(&mut self.threads, ids, || {
            let text = |label: Option<Label>| file.text(label.map_or(0, |it| it.text));
            let id = |label: Option<Label>| -> Result<u32> {
                let number = label.and_then(|it| it.number.try_into().ok()).unwrap_or(0);
                Ok(text(label)?.parse().unwrap_or(number))
            };
            Ok(builder.thread(&text(ids.name)?, id(ids.tid)?, id(ids.pid)?, &text(ids.process)?))
        })?;
        Ok(if others.is_empty() { thread } else { builder.thread_with_labels(thread, others) })
    }

    fn label(
        &mut self,
        file: &File<'_>,
        label: &Label,
        builder: &mut Builder,
    ) -> Result<model::Label> {
        let is_number = label.text == 0 && (label.number != 0 || label.unit != 0);
        let digits = is_number.then(|| builder.string(&label.number.to_string()));
        let mut string =
            |index| cached(&mut self.strings, index, || Ok(builder.string(&file.text(index)?)));
        Ok(model::Label {
            key: string(label.key)?,
            value: digits.map_or_else(|| string(label.text), Ok)?,
            unit: is_number.then(|| string(label.unit)).transpose()?,
        })
    }
}
