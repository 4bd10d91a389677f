# What this Makefile and that of std-adapters/capi share.

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
CARGO ?= cargo
OBJCOPY ?= objcopy

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' ../../core/capi/Cargo.toml)
NUMBERS := $(subst ., ,$(VERSION))
MAJOR := $(word 1,$(NUMBERS))
# A sed command that fills in a template. The include folder is given from the library folder.
FILL_IN = sed -e 's/@VERSION@/$(VERSION)/; s/@MAJOR@/$(MAJOR)/' \
    -e 's/@MINOR@/$(word 2,$(NUMBERS))/; s/@PATCH@/$(word 3,$(NUMBERS))/' \
    -e "s|@INCLUDEDIR@|$$(realpath -ms --relative-to="$(LIBDIR)" "$(INCLUDEDIR)")|"

.PHONY: all install uninstall header folders
.DELETE_ON_ERROR:
.DEFAULT_GOAL = all

# The pkg-config file is read from anywhere, so it cannot hold a relative path.
folders:
	@for folder in "$(LIBDIR)" "$(INCLUDEDIR)"; do case $$folder in /*) ;; *) \
	    echo "error: $$folder is not an absolute path; try PREFIX=\$$HOME/.local" >&2; exit 1;; \
	esac; done

# $(call install_library,NAME,STATIC LIBRARY,SHARED LIBRARY,PKG-CONFIG NAME), with the headers and
# CMake files of the current folder, and its $(PKG_CONFIG_LINES).
define install_library
	install -d "$(DESTDIR)$(INCLUDEDIR)" "$(DESTDIR)$(LIBDIR)/pkgconfig" "$(DESTDIR)$(LIBDIR)/cmake/sigring"
	install -m 644 include/* "$(DESTDIR)$(INCLUDEDIR)"
	install -m 644 $(2) "$(DESTDIR)$(LIBDIR)/lib$(1).a"
	install -m 755 $(3) "$(DESTDIR)$(LIBDIR)/lib$(1).so.$(VERSION)"
	ln -sf lib$(1).so.$(VERSION) "$(DESTDIR)$(LIBDIR)/lib$(1).so.$(MAJOR)"
	ln -sf lib$(1).so.$(MAJOR) "$(DESTDIR)$(LIBDIR)/lib$(1).so"
	printf '%s\n' "prefix=$(PREFIX)" "libdir=$(LIBDIR)" "includedir=$(INCLUDEDIR)" '' \
	    'Name: $(4)' 'Version: $(VERSION)' $(PKG_CONFIG_LINES) \
	    >"$(DESTDIR)$(LIBDIR)/pkgconfig/$(4).pc"
	for file in $(notdir $(wildcard cmake/*)); do $(FILL_IN) cmake/$$file \
	    >"$(DESTDIR)$(LIBDIR)/cmake/sigring/$$file" || exit; done
	chmod 644 "$(DESTDIR)$(LIBDIR)/pkgconfig/$(4).pc" "$(DESTDIR)$(LIBDIR)"/cmake/sigring/*
endef

# $(call uninstall_library,NAME,PKG-CONFIG NAME)
define uninstall_library
	rm -f $(foreach file,$(notdir $(wildcard include/*)),"$(DESTDIR)$(INCLUDEDIR)/$(file)") \
	    $(foreach file,pkgconfig/$(2).pc $(addprefix lib$(1).,a so so.$(MAJOR) so.$(VERSION)) \
	        $(addprefix cmake/sigring/,$(notdir $(wildcard cmake/*))),"$(DESTDIR)$(LIBDIR)/$(file)")
endef

# cbindgen has no way to mark the type of a callback or to give the version, so sed does.
header:
	cbindgen --quiet --config cbindgen.toml --output $(HEADER) src/lib.rs
	sed -i -zE 's/(\ntypedef [^;{]*\(\*sigring_[^;]*\));/\1 SIGRING_NOEXCEPT;/g' $(HEADER)
	$(FILL_IN) -i $(HEADER)
