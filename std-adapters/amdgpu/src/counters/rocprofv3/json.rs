//! Streaming `*_results.json`: its records one at a time, and its tables whole.

use std::{
    fmt,
    io::{self, BufRead, BufReader, Read},
    marker::PhantomData,
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeOwned, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};

use crate::counters::Error;

/// A number, bare or wrapped as in `{"handle": 7}`.
#[derive(Clone, Copy)]
pub(crate) struct Id(pub u64);

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Wrapped {
            #[serde(alias = "internal")]
            handle: u64,
        }
        struct Either;
        impl<'de> Visitor<'de> for Either {
            type Value = Id;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an id")
            }

            fn visit_u64<E>(self, id: u64) -> Result<Id, E> {
                Ok(Id(id))
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Id, A::Error> {
                Wrapped::deserialize(de::value::MapAccessDeserializer::new(map))
                    .map(|wrapped| Id(wrapped.handle))
            }
        }
        deserializer.deserialize_any(Either)
    }
}

/// A boolean, which rocprofv3 writes as a number if it is a bit field.
#[derive(Clone, Copy, Default)]
pub(crate) struct Flag(pub bool);

impl<'de> Deserialize<'de> for Flag {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::Bool(flag) => Ok(Self(flag)),
            Value::Number(number) => Ok(Self(number.as_f64() != Some(0.0))),
            _ => Err(de::Error::custom("expected 0 or 1")),
        }
    }
}

/// A counter's value. One that is `null` or absent is NaN, so that later instances keep their places.
#[derive(Clone, Copy)]
pub(crate) struct Float(pub f64);

impl Default for Float {
    fn default() -> Self {
        Self(f64::NAN)
    }
}

impl<'de> Deserialize<'de> for Float {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        // The words are what `Quoted` leaves.
        let number = match value.as_str() {
            Some("a") => Some(f64::NAN),
            Some("nfinit") => Some(f64::INFINITY),
            Some("Infinit") => Some(f64::NEG_INFINITY),
            _ => value.as_f64().or(value.is_null().then_some(f64::NAN)),
        };
        number.map(Self).ok_or_else(|| de::Error::custom("expected a number"))
    }
}

/// rocprofv3 writes bare `NaN`, `Infinity` and `-Infinity`, which are not JSON. This turns the first
/// and last byte of each into quotes, so that errors keep their columns.
struct Quoted<R> {
    input: R,
    place: Place,
}

#[derive(Clone, Copy)]
enum Place {
    Outside,
    String,
    Escape,
    Word,
}

impl<R: BufRead> Read for Quoted<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = self.input.read(out)?;
        let out = &mut out[..len];
        let after = if out.ends_with(b"-") { self.input.fill_buf()?.first() } else { None };
        for at in 0..len {
            (self.place, out[at]) = match (self.place, out[at]) {
                (Place::Outside, b'"') | (Place::Escape, _) => (Place::String, out[at]),
                (Place::String, b'"') => (Place::Outside, b'"'),
                (Place::String, b'\\') => (Place::Escape, b'\\'),
                (Place::Outside, b'N' | b'I') => (Place::Word, b'"'),
                (Place::Outside, b'-') if out.get(at + 1).or(after) == Some(&b'I') => {
                    (Place::Word, b'"')
                }
                (Place::Word, b'N' | b'y') => (Place::Outside, b'"'),
                _ => continue,
            };
        }
        Ok(len)
    }
}

#[derive(Deserialize)]
pub(crate) struct KernelSymbol {
    pub kernel_id: Id,
    kernel_name: Option<String>,
    formatted_kernel_name: Option<String>,
    pub arch_vgpr_count: Option<u64>,
    pub accum_vgpr_count: Option<u64>,
    pub sgpr_count: Option<u64>,
    #[cfg(feature = "pc-samples")]
    pub code_object_id: Option<Id>,
    #[cfg(feature = "pc-samples")]
    pub kernel_address: Option<Id>,
}

impl KernelSymbol {
    pub fn name(&self) -> &str {
        let names = [&self.formatted_kernel_name, &self.kernel_name].into_iter().flatten();
        names.map(String::as_str).find(|name| !name.is_empty()).unwrap_or_default()
    }
}

/// An agent's properties.
pub(crate) type Properties = Map<String, Value>;

/// What a reader wants of the file.
pub(crate) trait Handler {
    /// Is offered each field of a process, and each list of records by its name. It returns false
    /// for one that it has not read.
    fn field<'de, A: MapAccess<'de>>(
        &mut self,
        name: &str,
        value: Field<'_, A>,
    ) -> Result<bool, A::Error>;

    /// Follows the last field of a process. They come in any order.
    fn end_process(&mut self) -> Result<(), Error>;
}

/// A field's value, not yet read.
pub(crate) struct Field<'a, A> {
    map: &'a mut A,
    failure: &'a mut Option<Error>,
}

impl<'de, A: MapAccess<'de>> Field<'_, A> {
    /// Reads it whole.
    pub fn read_into<T: DeserializeOwned + Default>(self, to: &mut T) -> Result<bool, A::Error> {
        *to = self.map.next_value::<Option<T>>()?.unwrap_or_default();
        Ok(true)
    }

    /// Reads a list, and keeps none of it.
    pub fn for_each<T: DeserializeOwned>(
        self,
        take: impl FnMut(T) -> Result<(), Error>,
    ) -> Result<bool, A::Error> {
        let list = List { take, failure: self.failure, item: PhantomData };
        self.map.next_value_seed(Any(list)).map(|()| true)
    }
}

pub(crate) fn read(input: impl Read, handler: &mut impl Handler) -> Result<(), Error> {
    let text = DecodeReaderBytesBuilder::new().strip_bom(true).build(input);
    let text = Quoted { input: BufReader::new(text), place: Place::Outside };
    let mut parser = serde_json::Deserializer::from_reader(BufReader::with_capacity(1 << 16, text));
    let mut failure = None;
    let file = Any(Level { depth: Depth::File, handler, failure: &mut failure });
    file.deserialize(&mut parser).and_then(|()| parser.end()).map_err(|error| {
        failure.unwrap_or_else(|| match error.classify() {
            serde_json::error::Category::Io => Error::Input(error.into()),
            serde_json::error::Category::Eof => Error::Format(format!("cut short: {error}")),
            _ => Error::Format(format!("not as rocprofv3 writes its JSON: {error}")),
        })
    })
}

/// Keeps an error of ours, which serde would reduce to its text.
fn stop<E: de::Error>(failure: &mut Option<Error>, error: Error) -> E {
    *failure = Some(error);
    E::custom("stopped")
}

struct Any<V>(V);

impl<'de, V: Visitor<'de>> DeserializeSeed<'de> for Any<V> {
    type Value = V::Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<V::Value, D::Error> {
        deserializer.deserialize_any(self.0)
    }
}

struct List<'a, T, F> {
    take: F,
    failure: &'a mut Option<Error>,
    item: PhantomData<T>,
}

impl<'de, T: DeserializeOwned, F: FnMut(T) -> Result<(), Error>> Visitor<'de> for List<'_, T, F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element()? {
            (self.take)(item).map_err(|error| stop(self.failure, error))?;
        }
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Depth {
    File,
    Processes,
    Process,
    Records,
}

struct Level<'a, H> {
    depth: Depth,
    handler: &'a mut H,
    failure: &'a mut Option<Error>,
}

impl<H> Level<'_, H> {
    fn at(&mut self, depth: Depth) -> Any<Level<'_, H>> {
        Any(Level { depth, handler: self.handler, failure: self.failure })
    }
}

impl<'de, H: Handler> Visitor<'de> for Level<'_, H> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.depth == Depth::Processes {
            "a list of processes"
        } else {
            "an object"
        })
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut processes: A) -> Result<(), A::Error> {
        if self.depth != Depth::Processes {
            return Err(de::Error::invalid_type(de::Unexpected::Seq, &self));
        }
        while processes.next_element_seed(self.at(Depth::Process))?.is_some() {
            self.handler.end_process().map_err(|error| stop(self.failure, error))?;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
        if self.depth == Depth::Processes {
            return Err(de::Error::invalid_type(de::Unexpected::Map, &self));
        }
        let mut has_processes = self.depth != Depth::File;
        while let Some(name) = map.next_key::<String>()? {
            match (self.depth, name.as_str()) {
                (Depth::File, "rocprofiler-sdk-tool") => {
                    has_processes = true;
                    map.next_value_seed(self.at(Depth::Processes))?;
                }
                (Depth::Process, "buffer_records" | "callback_records") => {
                    map.next_value_seed(self.at(Depth::Records))?;
                }
                (depth, name) => {
                    let value = Field { map: &mut map, failure: self.failure };
                    if depth == Depth::File || !self.handler.field(name, value)? {
                        map.next_value::<IgnoredAny>()?;
                    }
                }
            }
        }
        if has_processes { Ok(()) } else { Err(de::Error::missing_field("rocprofiler-sdk-tool")) }
    }
}
