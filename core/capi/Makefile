# make install [PREFIX=/usr/local] [LIBDIR=...] [INCLUDEDIR=...] [DESTDIR=...]

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
CARGO ?= cargo
OBJCOPY ?= objcopy
HEADER = include/sigring.h

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
NUMBERS := $(subst ., ,$(VERSION))
SONAME := libsigring.so.$(firstword $(NUMBERS))
SOURCES := Makefile Cargo.toml Cargo.lock build.rs ../Cargo.toml $(shell find src ../src -name '*.rs')

.PHONY: all install uninstall header folders
.DELETE_ON_ERROR:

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

# The pkg-config file is read from anywhere, so it cannot hold a relative path.
folders:
	@for folder in "$(LIBDIR)" "$(INCLUDEDIR)"; do case $$folder in /*) ;; *) \
	    echo "error: $$folder is not an absolute path; try PREFIX=\$$HOME/.local" >&2; exit 1;; \
	esac; done

# -z now binds the program's calls as it loads, so that no handler enters the dynamic linker.
install: folders all
	install -d "$(DESTDIR)$(INCLUDEDIR)" "$(DESTDIR)$(LIBDIR)/pkgconfig"
	install -m 644 $(HEADER) "$(DESTDIR)$(INCLUDEDIR)"
	install -m 644 target/libsigring.a "$(DESTDIR)$(LIBDIR)"
	install -m 755 target/release/libsigring.so "$(DESTDIR)$(LIBDIR)/libsigring.so.$(VERSION)"
	ln -sf libsigring.so.$(VERSION) "$(DESTDIR)$(LIBDIR)/$(SONAME)"
	ln -sf $(SONAME) "$(DESTDIR)$(LIBDIR)/libsigring.so"
	printf '%s\n' "prefix=$(PREFIX)" "libdir=$(LIBDIR)" "includedir=$(INCLUDEDIR)" '' \
	    'Name: sigring' 'Description: Data structures for signal handlers' \
	    'Version: $(VERSION)' 'Cflags: -I"$${includedir}"' \
	    'Libs: -L"$${libdir}" -lsigring -Wl,-z,now' \
	    >"$(DESTDIR)$(LIBDIR)/pkgconfig/sigring.pc"
	chmod 644 "$(DESTDIR)$(LIBDIR)/pkgconfig/sigring.pc"

uninstall: folders
	rm -f "$(DESTDIR)$(INCLUDEDIR)/sigring.h" $(foreach file,pkgconfig/sigring.pc libsigring.a \
	    libsigring.so $(SONAME) libsigring.so.$(VERSION),"$(DESTDIR)$(LIBDIR)/$(file)")

# cbindgen has no way to mark the type of a callback, or to give the version, so sed does.
header:
	cbindgen --quiet --config cbindgen.toml --output $(HEADER) src/lib.rs
	sed -i -zE 's/(\ntypedef [^;{]*\(\*sigring_[^;]*\));/\1 SIGRING_NOEXCEPT;/g' $(HEADER)
	sed -i 's/@VERSION@/$(VERSION)/; s/@MAJOR@/$(word 1,$(NUMBERS))/; s/@MINOR@/$(word 2,$(NUMBERS))/' $(HEADER)
	sed -i 's/@PATCH@/$(word 3,$(NUMBERS))/' $(HEADER)
