//! Where each version of CPython keeps what the reader needs. A test compares each offset with that
//! version's headers. Only integers and pointers precede these fields, so x86-64 and aarch64 agree.

use sigring_core::stack::Memory;

macro_rules! layout {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// Offsets in bytes. One that a version lacks is zero.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(C)]
        pub struct Layout {
            $($(#[$doc])* pub $name: u32,)*
        }

        impl Layout {
            const ZERO: Self = Self { $($name: 0,)* };

            pub fn fields(&self) -> impl Iterator<Item = (&'static str, u32)> + use<> {
                [$((stringify!($name), self.$name),)*].into_iter()
            }
        }
    };
}

layout! {
    /// The 12 of 3.12.
    minor,
    runtime_interpreters,
    interpreter_next,
    interpreter_threads,
    thread_next,
    thread_interpreter,
    /// Its `pthread_t`.
    thread_id,
    /// The innermost frame. In 3.11 and 3.12 the innermost C frame has it instead.
    thread_frame,
    /// From 3.10 to 3.12, each entry to the evaluation loop links a `_PyCFrame` on the C stack.
    thread_c_frame,
    c_frame_current,
    c_frame_previous,
    frame_previous,
    frame_code,
    /// An index before 3.11, and then a pointer.
    frame_instruction,
    /// `is_entry` in 3.11, and then `owner`.
    frame_entry,
    /// A free-threaded build from 3.14 on has a copy of the bytecode for each thread.
    frame_copy,
    code_copies,
    code_first_line,
    code_file,
    code_name,
    /// The last field that the reader needs. Those from `code_first_line` to here do not change.
    code_line_table,
    /// The code type's `tp_basicsize`. From 3.11 on, the bytecode starts there.
    code_size,
    object_type,
    /// `tp_basicsize` follows it.
    type_name,
    bytes_len,
    bytes_data,
    string_len,
    string_state,
    /// The bit of the state at which the kind starts. The flags `compact` and `ascii` follow it.
    string_kind_bit,
    ascii_size,
    compact_size,
    /// Keeps the size a multiple of 8.
    is_free_threaded,
}

const V3_9: Layout = Layout {
    minor: 9,
    runtime_interpreters: 32,
    interpreter_threads: 8,
    thread_next: 8,
    thread_interpreter: 16,
    thread_id: 176,
    thread_frame: 24,
    frame_previous: 24,
    frame_code: 32,
    frame_instruction: 104,
    code_first_line: 40,
    code_file: 104,
    code_name: 112,
    code_line_table: 120,
    code_size: 176,
    object_type: 8,
    type_name: 24,
    bytes_len: 16,
    bytes_data: 32,
    string_len: 16,
    string_state: 32,
    string_kind_bit: 2,
    ascii_size: 48,
    compact_size: 72,
    ..Layout::ZERO
};

const V3_10: Layout =
    Layout { minor: 10, thread_c_frame: 48, c_frame_previous: 8, frame_instruction: 96, ..V3_9 };

const V3_11: Layout = Layout {
    minor: 11,
    runtime_interpreters: 40,
    interpreter_threads: 16,
    thread_id: 152,
    thread_frame: 0,
    thread_c_frame: 56,
    c_frame_current: 8,
    c_frame_previous: 16,
    frame_previous: 48,
    frame_instruction: 56,
    frame_entry: 68,
    code_first_line: 72,
    code_file: 112,
    code_name: 128,
    code_line_table: 136,
    code_size: 184,
    ..V3_10
};

const V3_12: Layout = Layout {
    minor: 12,
    interpreter_threads: 72,
    thread_id: 136,
    c_frame_current: 0,
    c_frame_previous: 8,
    frame_previous: 8,
    frame_code: 0,
    frame_entry: 70,
    code_first_line: 68,
    code_size: 192,
    ascii_size: 40,
    compact_size: 56,
    ..V3_11
};

impl Layout {
    /// That of Python 3.`minor`, whose `_PyRuntime` is at `runtime`.
    pub fn of(minor: u32, runtime: u64, memory: &mut impl Memory) -> Option<Self> {
        match minor {
            9 => Some(V3_9),
            10 => Some(V3_10),
            11 => Some(V3_11),
            12 => Some(V3_12),
            _ => Self::published(minor, runtime, memory),
        }
    }

    /// From 3.13 on, `_PyRuntime` starts with `_Py_DebugOffsets`. That structure itself changes with each
    /// minor version.
    fn published(minor: u32, runtime: u64, memory: &mut impl Memory) -> Option<Self> {
        // The words at which its parts start, and that of a thread's id.
        let (thread, thread_id, frame, code, object, bytes, string) = match minor {
            13 => (19, 24, 28, 34, 44, 64, 67),
            14 => (22, 27, 31, 39, 50, 74, 77),
            15 => (22, 30, 39, 47, 58, 86, 89),
            _ => return None,
        };
        (memory.word(runtime)?.to_le_bytes() == *b"xdebugpy").then_some(())?;
        let mut word = |index: u64| {
            u16::try_from(memory.word(runtime.wrapping_add(8 * index))?).ok().map(u32::from)
        };
        let is_free_threaded = word(2)?;
        let has_copies = is_free_threaded != 0 && minor >= 14;
        Some(Self {
            minor,
            is_free_threaded,
            runtime_interpreters: word(5)?,
            interpreter_next: word(8)?,
            interpreter_threads: word(9)?,
            thread_next: word(thread + 2)?,
            thread_interpreter: word(thread + 3)?,
            thread_frame: word(thread + 4)?,
            thread_id: word(thread_id)?,
            frame_previous: word(frame + 1)?,
            frame_code: word(frame + 2)?,
            frame_instruction: word(frame + 3)?,
            frame_entry: word(frame + 5)?,
            frame_copy: if has_copies { word(frame + 7)? } else { 0 },
            code_file: word(code + 1)?,
            code_name: word(code + 3)?,
            code_line_table: word(code + 4)?,
            code_first_line: word(code + 5)?,
            code_size: word(code + 9)?,
            code_copies: if has_copies { word(code + 10)? } else { 0 },
            object_type: word(object + 1)?,
            type_name: word(object + 3)?,
            bytes_len: word(bytes + 1)?,
            bytes_data: word(bytes + 2)?,
            string_state: word(string + 1)?,
            string_len: word(string + 2)?,
            string_kind_bit: if has_copies { 8 } else { 2 },
            ascii_size: word(string + 3)?,
            compact_size: word(string + 3)? + 16,
            ..Self::ZERO
        })
    }
}
