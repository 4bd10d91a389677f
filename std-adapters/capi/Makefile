# make install [PREFIX=/usr/local] [LIBDIR=...] [INCLUDEDIR=...] [DESTDIR=...]
# It installs libsigring too.

HEADER = include/sigring_std.h
include ../../core/capi/common.mk

# What cargo makes. The tests name the one that it has made for them.
RUST_ARCHIVE ?= target/release/libsigring_std.a
# Where the libraries are linked.
LINK_DIR ?= target
SOURCES := ../../Cargo.toml ../../Cargo.lock \
    $(shell find .. ../../core -name target -prune -o \( -name '*.rs' -o -name Cargo.toml \) -print)
FUNCTIONS := $(shell grep -oP '^\w[^\x28]*\b\Ksigring_\w+(?=\x28)' include/sigring_std.h)
SYSTEM_LIBS = -lpthread -ldl -lm -lrt
PKG_CONFIG_LINES = 'Description: Backtraces, a sampling profiler, a counter store and a futex wake-up' \
    'Requires: sigring = $(VERSION)' 'Libs: -L"$${libdir}" -lsigring_std' 'Libs.private: $(SYSTEM_LIBS)'

all: $(LINK_DIR)/libsigring_std.a $(LINK_DIR)/libsigring_std.so
	$(MAKE) -C ../../core/capi

target/release/libsigring_std.a: $(SOURCES)
	$(CARGO) build --release --locked --target-dir target -p sigring-std-capi
	touch $@

# One object, in which only the header's functions are global. With its section groups dissolved, it
# links beside other Rust libraries. The linker leaves the imports of the code that it has dropped, and
# makes the weak ones strong, so those are stripped. Rust's own names stay, for profiles.
$(LINK_DIR)/sigring_std.o: $(RUST_ARCHIVE) Makefile include/sigring_std.h
	mkdir -p $(@D)
	$(LD) -r --gc-sections --force-group-allocation --strip-debug -o $@ $< $(FUNCTIONS:%=-u %)
	$(OBJCOPY) $(FUNCTIONS:%=-G %) -R .llvmbc -R .llvmcmd --strip-unneeded --wildcard -K '_R*' -K '_ZN*' $@

$(LINK_DIR)/libsigring_std.a: $(LINK_DIR)/sigring_std.o
	rm -f $@
	$(AR) crs $@ $<

# It is never unloaded, since a signal may be on its way to the sampler's handler.
$(LINK_DIR)/libsigring_std.so: $(LINK_DIR)/sigring_std.o
	$(CC) $(LDFLAGS) -shared -o $@ $< -Wl,-soname,libsigring_std.so.$(MAJOR) \
	    -Wl,--gc-sections,--as-needed,-z,now,-z,relro,-z,defs,-z,nodelete,-z,noexecstack $(SYSTEM_LIBS)

install: folders all
	$(MAKE) -C ../../core/capi install
	$(call install_library,sigring_std,$(LINK_DIR)/libsigring_std.a,$(LINK_DIR)/libsigring_std.so,sigring-std)

uninstall: folders
	$(MAKE) -C ../../core/capi uninstall
	$(call uninstall_library,sigring_std,sigring-std)
