# Installing. hugepagectl finds its libraries relative to itself, so a prefix can be moved.

INSTALL ?= install
BINDIR := $(PREFIX)/bin
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
DOCDIR ?= $(DATADIR)/doc/libhp
UNITDIR ?= $(PREFIX)/lib/systemd/system
BASHDIR ?= $(DATADIR)/bash-completion/completions
ZSHDIR ?= $(DATADIR)/zsh/site-functions

# Calls $(1) with a mode, a directory and its files. One list serves install and uninstall.
define each_directory
$(call $(1),755,$(BINDIR),$(TOOLS))
$(call $(1),755,$(LIBDIR),$(addprefix $(B)/lib/,libhp-preload.so libhp.so.0))
$(call $(1),644,$(LIBDIR),$(B)/lib/libhp.a)
$(call $(1),644,$(LIBDIR)/pkgconfig,$(B)/libhp.pc)
$(call $(1),644,$(INCLUDEDIR),libhp/hp.h)
$(call $(1),644,$(MANDIR)/man1,$(wildcard man/*.1))
$(call $(1),644,$(MANDIR)/man3,$(wildcard man/*.3))
$(call $(1),644,$(MANDIR)/man5,$(wildcard man/*.5))
$(call $(1),644,$(MANDIR)/man7,$(wildcard man/*.7))
$(call $(1),644,$(DOCDIR),$(wildcard README*.md) CHANGELOG.md LICENSE)
$(foreach dir,$(DOC_DIRS),$(call $(1),644,$(DOCDIR)/$(dir),$(call files_in,$(dir)))$(newline))
$(call $(1),644,$(UNITDIR),$(B)/libhp-pool@.service $(B)/libhp-prune.service packaging/libhp-prune.timer)
$(call $(1),644,$(BASHDIR),packaging/completion/hugepagectl)
$(call $(1),644,$(ZSHDIR),packaging/completion/_libhp)
endef

define newline


endef

# Children come before their parents.
DOC_DIRS = $(shell find docs examples -depth -type d)
files_in = $(shell find $(1) -maxdepth 1 -type f)
put_files = $(if $(3),$(INSTALL) -D -m $(1) -t "$(DESTDIR)$(2)" $(3))
remove_files = rm -f $(foreach file,$(notdir $(3)),"$(DESTDIR)$(2)/$(file)")
# The loader finds libraries under /usr/local only through its cache.
refresh_loader = $(if $(DESTDIR),,@[ "$$(id -u)" != 0 ] || PATH="$$PATH:/sbin" ldconfig)

.PHONY: install uninstall templates

install: all templates ## install under PREFIX (/usr/local); also takes DESTDIR and LIBDIR
	$(call each_directory,put_files)
	ln -sf libhp.so.0 "$(DESTDIR)$(LIBDIR)/libhp.so"
	ln -sf hugepagectl "$(DESTDIR)$(BASHDIR)/hugepageedit"
	$(refresh_loader)

uninstall: ## remove what install put there; see docs/recipes/removing.md first
	@if [ -z "$(DESTDIR)" ] && { [ -d /usr/lib/libhp ] || [ -e /run/libhp/reservation.json ]; }; then \
		echo "Host-wide mode or a pool is still on. To end both, run as root:"; \
		echo "    make && $(B)/bin/hugepagectl disable && $(B)/bin/hugepagectl pool release"; \
	fi
	$(call each_directory,remove_files)
	rm -f "$(DESTDIR)$(LIBDIR)/libhp.so" "$(DESTDIR)$(BASHDIR)/hugepageedit"
	for dir in $(DOC_DIRS) ""; do \
		[ ! -d "$(DESTDIR)$(DOCDIR)/$$dir" ] || \
			rmdir --ignore-fail-on-non-empty "$(DESTDIR)$(DOCDIR)/$$dir"; \
	done
	$(refresh_loader)

# Made each time, since the directories may differ from the last time.
templates: | $(AFTER_DEPS)
	@mkdir -p $(B)
	@for name in libhp.pc libhp-pool@.service libhp-prune.service; do \
		rm -f $(B)/$$name && sed -e 's|@VERSION@|$(VERSION)|' -e 's|@PREFIX@|$(PREFIX)|' \
			-e 's|@LIBDIR@|$(patsubst $(PREFIX)/%,$${prefix}/%,$(LIBDIR))|' \
			-e 's|@INCLUDEDIR@|$(patsubst $(PREFIX)/%,$${prefix}/%,$(INCLUDEDIR))|' \
			packaging/$$name.in >$(B)/$$name || exit; \
	done
