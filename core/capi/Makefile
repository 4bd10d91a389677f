# make install [PREFIX=/usr/local] [LIBDIR=...] [INCLUDEDIR=...] [DESTDIR=...]

HEADER = include/sigring.h
include common.mk

SOURCES := Makefile Cargo.toml Cargo.lock build.rs ../Cargo.toml $(shell find src ../src -name '*.rs')
# -z now binds the program's calls as it loads, so that no handler enters the dynamic linker.
PKG_CONFIG_LINES = 'Description: Data structures for signal handlers' \
    'Cflags: -I"$${includedir}"' 'Libs: -L"$${libdir}" -lsigring -Wl,-z,now'

all: target/libsigring.a

# Cargo's archive carries Rust's runtime and its own `floor`, `sqrt` and so on, which would clash
# with other libraries. Ours has one object, in which only sigring_* is global.
target/libsigring.a: $(SOURCES)
	$(CARGO) build --release --target-dir target
	$(LD) -r --gc-sections -o target/sigring.o target/release/libsigring.a \
	    $$(nm -D --defined-only target/release/libsigring.so | sed 's/.* /-u /')
	$(OBJCOPY) --wildcard --keep-global-symbol='sigring_*' \
	    --strip-debug -R .llvmbc -R .llvmcmd target/sigring.o
	rm -f $@
	$(AR) crs $@ target/sigring.o

install: folders all
	$(call install_library,sigring,target/libsigring.a,target/release/libsigring.so,sigring)

uninstall: folders
	$(call uninstall_library,sigring,sigring)
