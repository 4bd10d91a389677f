//! Which modules came with the program, so that the loader never unloads them.

/// The public start of the loader's `link_map`.
#[repr(C)]
struct LinkMap {
    bias: u64,
    name: usize,
    dynamic: usize,
    next: *const LinkMap,
}

/// The loader's `r_debug`.
#[repr(C)]
struct Debug {
    version: i32,
    first: *const LinkMap,
    breakpoint: usize,
    state: i32,
    loader_bias: u64,
}

unsafe extern "C" {
    static _r_debug: Debug;
}

/// `dlopen` adds to the end of the loader's list, so the part up to the loader itself never changes,
/// and takes no lock. A few modules that came with the program may lie beyond it.
pub fn came_with_program(bias: u64) -> bool {
    // SAFETY: the loader has set both before any code of ours runs, and frees nothing in that part.
    unsafe {
        let (mut module, loader) = (_r_debug.first, _r_debug.loader_bias);
        while let Some(found) = module.as_ref().filter(|_| loader != 0) {
            if found.bias == bias || found.bias == loader {
                return found.bias == bias;
            }
            module = found.next;
        }
    }
    false
}
