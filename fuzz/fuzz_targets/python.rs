//! The reader of Python frames, on a sound interpreter of each version whose memory is then overwritten.
//! Each read ends within its bound, and what the cache remembers never changes an answer.
#![no_main]

use std::{collections::HashMap, ops::Range};

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use sigring_core::stack::{Memory, SliceMemory, StackTable};
use sigring_fuzz::Number;
use sigring_probe::python::{Cache, Frame, Gather, Interpreter, Name, NativeStack, Reader};

/// Each object has a block of its own.
const BLOCK: u64 = 256;
const BLOCKS: u64 = 32;
const THREAD: u64 = 77;
const DEPTH: u64 = 3;

const fn block(index: u64) -> u64 {
    0x1_0000 + index * BLOCK
}

const RUNTIME: u64 = block(0);
const VERSION: u64 = block(4);
const CODE_TYPE: u64 = block(5);
const INTERPRETER: u64 = block(6);
const STATE: u64 = block(7);
const FILE: u64 = block(8);
const TABLE: u64 = block(9);
/// Each level has a block here, and a frame, a code object and a name.
const STACK: u64 = block(12);
const FRAMES: u64 = block(16);
const CODES: u64 = block(20);
const NAMES: u64 = block(24);
const EVALUATOR: Range<u64> = 0x400..0x500;

#[derive(Arbitrary, Clone, Copy, Debug)]
enum Word {
    Block(u8),
    Inside(u16),
    Number(Number),
}

impl Word {
    fn get(self) -> u64 {
        match self {
            Self::Block(index) => block(u64::from(index) % BLOCKS),
            Self::Inside(offset) => block(0) + u64::from(offset) % (BLOCKS * BLOCK),
            Self::Number(number) => number.get(),
        }
    }
}

#[derive(Arbitrary, Debug)]
struct Input {
    minor: u8,
    /// Words to overwrite, by block and index.
    scribbles: Vec<(u8, u8, Word)>,
    line_table: Vec<u8>,
    /// Native frames beyond the sound ones.
    native: Vec<(Word, Word)>,
    is_whole: bool,
    room: u8,
    /// Bytes of the `Interpreter`, which the sampler keeps in shared memory.
    layout: Vec<(u8, u8)>,
}

struct Process {
    bytes: Vec<u8>,
    reads: usize,
}

impl Process {
    fn write(&mut self, address: u64, bytes: &[u8]) {
        self.bytes[(address - block(0)) as usize..][..bytes.len()].copy_from_slice(bytes);
    }

    fn set(&mut self, address: u64, word: u64) {
        self.write(address, &word.to_le_bytes());
    }
}

impl Memory for Process {
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        self.reads += 1;
        assert!(self.reads < 200_000, "the reader does not end");
        SliceMemory::new(block(0), &self.bytes).read(address, into)
    }
}

impl Gather for Process {
    fn read_directly(&mut self, address: u64, into: &mut [u8]) -> bool {
        (STACK..FRAMES).contains(&address) && self.read(address, into)
    }
}

fn examine(process: &mut Process, minor: u64) -> Interpreter {
    process.set(VERSION, 0x0300_00f0 | minor << 16);
    process.set(CODE_TYPE + 32, [176, 176, 184, 192, 208][minor as usize - 9]);
    process.write(RUNTIME, b"xdebugpy");
    let offsets =
        [(5, 600), (8, 0), (9, 8), (21, 8), (22, 16), (23, 72), (24, 152), (29, 8), (31, 56)];
    let more = [(33, 70), (35, 112), (37, 128), (38, 136), (39, 68), (43, 208), (45, 8), (47, 24)];
    let strings = [(65, 16), (66, 32), (68, 32), (69, 16), (70, 40)];
    for (index, offset) in offsets.into_iter().chain(more).chain(strings) {
        process.set(RUNTIME + 8 * index, offset);
    }
    let symbol = |name: &str| match name {
        "_PyRuntime" => Some(RUNTIME..VERSION),
        "PyCode_Type" => Some(CODE_TYPE..INTERPRETER),
        "_PyEval_EvalFrameDefault" => Some(EVALUATOR),
        "Py_Version" | "PyFrame_GetLasti" => (minor >= 11).then_some(VERSION..VERSION + 8),
        _ => (minor >= 10 || name == "PyCMethod_New").then_some(0..0),
    };
    Interpreter::new(process, symbol).unwrap()
}

/// `f0` in `a.py`, called from C by `f1`, and so on.
fn build(process: &mut Process, interpreter: &Interpreter, minor: u64) {
    let offsets: HashMap<_, _> = interpreter.offsets().collect();
    let at = |name: &str| u64::from(offsets[name]);
    let (frame, marker) = (|level| FRAMES + level * BLOCK, |level| STACK + level * BLOCK);
    let mut string = |address: u64, text: &[u8]| {
        process.set(address + at("string_len"), text.len() as u64);
        process.set(address + at("string_state"), 0x19 << 2);
        process.write(address + at("ascii_size"), text);
    };
    string(FILE, b"a.py");
    (0..DEPTH).for_each(|level| string(NAMES + level * BLOCK, &[b'f', b'0' + level as u8]));
    process.write(CODE_TYPE + 64, b"code");
    let mut set = |object: u64, field: &str, word| process.set(object + at(field), word);
    set(CODE_TYPE, "type_name", CODE_TYPE + 64);
    set(RUNTIME, "runtime_interpreters", INTERPRETER);
    set(INTERPRETER, "interpreter_threads", STATE);
    set(STATE, "thread_interpreter", INTERPRETER);
    set(STATE, "thread_id", THREAD);
    set(STATE, "thread_frame", frame(0));
    set(STATE, "thread_c_frame", marker(0));
    for level in 0..DEPTH {
        let (code, outer) = (CODES + level * BLOCK, u64::from(level + 1 < DEPTH));
        set(code, "object_type", CODE_TYPE);
        set(code, "code_first_line", 5);
        set(code, "code_file", FILE);
        set(code, "code_name", NAMES + level * BLOCK);
        set(code, "code_line_table", TABLE);
        set(frame(level), "frame_code", code);
        set(
            frame(level),
            "frame_instruction",
            if minor < 11 { 8 } else { code + at("code_size") + 8 },
        );
        set(marker(level), "c_frame_previous", outer * marker(level + 1));
        set(marker(level), "c_frame_current", frame(level));
        let (caller, entry_frame) = (outer * frame(level + 1), marker(level) + 32);
        set(frame(level), "frame_previous", if minor < 12 { caller } else { entry_frame });
        match minor {
            ..11 => {}
            11 => set(frame(level), "frame_entry", 1),
            _ => {
                set(entry_frame, "frame_previous", caller);
                set(entry_frame, "frame_entry", 3);
            }
        }
    }
}

fuzz_target!(|input: Input| {
    let minor = 9 + u64::from(input.minor % 5);
    let process = &mut Process { bytes: vec![0; (BLOCKS * BLOCK) as usize], reads: 0 };
    let mut interpreter = examine(process, minor);
    build(process, &interpreter, minor);
    let table = &input.line_table[..input.line_table.len().min(200)];
    process.set(TABLE + 16, table.len() as u64);
    process.write(TABLE + 32, table);

    let sound = (0..=DEPTH).map(|level| (EVALUATOR.start, STACK + level * BLOCK));
    let mut native: (Vec<_>, Vec<_>) = sound.unzip();
    native.0[DEPTH as usize] = 0;
    let names = &Box::new(StackTable::<4096>::new());
    let read =
        |process: &mut Process, interpreter: &_, cache: &_, native: &(Vec<_>, Vec<_>), room| {
            let (addresses, stack_pointers) = native;
            let native = NativeStack { addresses, stack_pointers, is_whole: input.is_whole };
            let (reader, mut frames) =
                (Reader { interpreter, names, cache, process: 0 }, vec![Frame::default(); room]);
            process.reads = 0;
            let len = reader.read(process, THREAD, &native, &mut frames);
            let frames = &frames[..len];
            assert!(frames.is_sorted_by_key(|it| it.native()), "{frames:?}");
            assert!(frames.iter().all(|it| it.native() <= addresses.len()));
            let name = |it: &Frame| Some(Name::of(names, it.function()?).unwrap().to_string());
            Vec::from_iter(frames.iter().map(|it| (name(it), it.line(), it.native())))
        };
    // SAFETY: all-zero is an empty cache.
    let [warm, cold] = [(); 2].map(|()| unsafe { Box::<Cache>::new_zeroed().assume_init() });
    let found = read(process, &interpreter, &warm, &native, 8);
    let expected = (0..DEPTH as usize).map(|level| (Some(format!("f{level} (a.py)")), level));
    assert!(
        found.iter().map(|(name, _, native)| (name.clone(), *native)).eq(expected),
        "{found:?}"
    );

    // Whether the bytes that the cache compares are all that has changed.
    let mut is_comparable = true;
    for (index, word, value) in input.scribbles {
        let (start, offset) = (block(u64::from(index) % BLOCKS), 8 * u64::from(word % 32));
        process.set(start + offset, value.get());
        is_comparable &= start == TABLE && offset >= 32 || (FRAMES..CODES).contains(&start);
    }
    native.extend(input.native.iter().map(|(address, sp)| (address.get(), sp.get())));
    let found =
        [&warm, &cold].map(|it| read(process, &interpreter, it, &native, input.room.into()));
    let sites = found.map(|it| Vec::from_iter(it.into_iter().map(|(name, line, _)| (name, line))));
    assert!(!is_comparable || sites[0] == sites[1], "{sites:?}");

    for (place, byte) in input.layout {
        let place = usize::from(place) % size_of::<Interpreter>();
        // SAFETY: any bytes are an interpreter.
        unsafe { (&raw mut interpreter).cast::<u8>().add(place).write(byte) };
    }
    read(process, &interpreter, &warm, &native, input.room.into());
});
