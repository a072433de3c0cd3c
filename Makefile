TOP := $(patsubst %/,%,$(dir $(firstword $(MAKEFILE_LIST))))
PG_CONFIG ?= pg_config
PKG_CONFIG ?= pkg-config

EXTENSION = webhooks
EXTVERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" $(TOP)/webhooks.control)

# These install what they lack, so they must start where there is no pg_config yet.
TASKS = demo psql serve screenshot test test-matrix test-upgrade bench chaos soak fuzz sanitize lint format deb dist

ifneq ($(filter $(TASKS),$(MAKECMDGOALS)),)

.PHONY: $(TASKS)
.NOTPARALLEL:
$(TASKS):
	@PG_CONFIG='$(PG_CONFIG)' '$(TOP)/scripts/$@' $(ARGS)

else

objects = $(patsubst $(TOP)/%.cpp,%.o,$(sort $(wildcard $(TOP)/$(1)/*.cpp $(TOP)/$(1)/*/*.cpp)))
# The headers take longer to compile than most files that include them, so the files of a folder are compiled together.
folder_objects = $(addsuffix folder.o,$(sort $(dir $(call objects,$(1)))))
folder_sources = $(filter-out %/main.cpp,$(sort $(wildcard $(TOP)/$(1)/*.cpp)))
CORE_OBJS := $(call folder_objects,src/core)
SENDER_OBJS := $(call folder_objects,src/sender) src/sender/main.o
REAPER_OBJS := $(call objects,src/reaper)
SERVER_OBJS := $(call objects,src/server)
UNIT_OBJS := $(call objects,test/unit)
SENDER_PACKAGES = libcurl libcares libevent_core libidn2 libseccomp openssl

MODULE_big = webhooks
OBJS := $(CORE_OBJS) $(call folder_objects,src/pg)
UPDATES := $(notdir $(wildcard $(TOP)/sql/updates/*.sql))
DATA_built = webhooks--$(EXTVERSION).sql $(UPDATES)
REGRESS = $(sort $(basename $(notdir $(wildcard $(TOP)/test/sql/*.sql))))
REGRESS_OPTS = --inputdir=$(TOP)/test --outputdir=. --load-extension=pgtap --load-extension=webhooks
PROGRAMS = webhooks_sender webhooks_reaper
EXTRA_CLEAN = $(PROGRAMS) portal_build unit_tests $(SENDER_OBJS) $(REAPER_OBJS) $(UNIT_OBJS) webhooks_server $(SERVER_OBJS) \
	$(wildcard src/*/*.d src/*/*/*.d test/*/*.d)

override with_llvm = no
override PG_CPPFLAGS += -I$(TOP)/include -isystem $(shell $(PG_CONFIG) --includedir-server) \
	-idirafter $(shell $(PG_CONFIG) --includedir) -idirafter $(TOP)/include/compat -DWEBHOOKS_VERSION='"$(EXTVERSION)"'
override PG_CXXFLAGS += -std=c++20 -Wextra -fPIC -fvisibility=hidden -MMD -MP
SHLIB_LINK += $(shell $(PKG_CONFIG) --libs libssl libcrypto) -lpq

PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

# Only sources are looked up there: VPATH would also find what a plain `make` has left in the checkout.
srcdir = $(TOP)
VPATH =
vpath %.cpp $(TOP)
vpath %.control $(TOP)

# A packaged server may name the compilers of the machine that built it.
ifeq ($(shell command -v $(firstword $(CXX))),)
CXX = c++
endif
# And a flag that g++ 12 has only for C.
override CXXFLAGS := $(filter-out -fexcess-precision=%,$(CXXFLAGS))
# What PGXS links the library with.
COMPILER = $(CXX) $(CXXFLAGS)

%.o: %.cpp
	@mkdir -p $(@D)
	$(CXX) $(CXXFLAGS) $(CPPFLAGS) -c -o $@ $<

.SECONDEXPANSION:
%/folder.o: $$(call folder_sources,$$*)
	@mkdir -p $(@D)
	$(CXX) $(CXXFLAGS) $(CPPFLAGS) -c -o $@ $(addprefix -include ,$(filter-out %/$(<F),$(call folder_sources,$*))) $<

$(SENDER_OBJS) $(UNIT_OBJS): override CPPFLAGS += $(shell $(PKG_CONFIG) --cflags $(SENDER_PACKAGES))
$(OBJS) $(SENDER_OBJS) src/server/options.o: $(TOP)/webhooks.control

LINK_PROGRAM = $(CXX) $(CXXFLAGS) -o $@ $^ $(LDFLAGS) $(shell $(PKG_CONFIG) --libs $(SENDER_PACKAGES))
webhooks_sender: $(SENDER_OBJS) $(CORE_OBJS)
	$(LINK_PROGRAM)

webhooks_reaper: $(REAPER_OBJS)
	$(CXX) $(CXXFLAGS) -o $@ $^ $(LDFLAGS)

# The HTTP server is optional, so `all` leaves it out. Debugging information would double the time that Boost takes.
$(SERVER_OBJS): override CPPFLAGS += -isystem $(shell $(PG_CONFIG) --includedir)
src/server/http.o: override CXXFLAGS += -g1
# The portal is built into the program, which is why this target alone needs Node.js and the npm registry.
portal_build/portal_files.cpp: $(shell find '$(TOP)/portal' -name node_modules -prune -o -type f -print)
	'$(TOP)/scripts/lib/build-portal' $(@D)
webhooks_server: $(SERVER_OBJS) portal_build/portal_files.o src/core/encoding.o src/core/signing/crypto.o
	$(CXX) $(CXXFLAGS) -o $@ $^ $(LDFLAGS) -pthread -lpq $(shell $(PKG_CONFIG) --libs libcrypto)

.PHONY: server install-server
server: webhooks_server
install-server: server
	$(MKDIR_P) '$(DESTDIR)$(bindir)'
	$(INSTALL_PROGRAM) webhooks_server '$(DESTDIR)$(bindir)/'

$(UNIT_OBJS): override CXXFLAGS += -O0 -g1
$(UNIT_OBJS): override CPPFLAGS += -O0 -U_FORTIFY_SOURCE
TESTED_OBJS = $(filter-out %/main.o,$(SENDER_OBJS)) $(CORE_OBJS) src/server/limits.o src/server/request.o
unit_tests: $(UNIT_OBJS) $(TESTED_OBJS)
	$(LINK_PROGRAM) -lgmock_main -lgmock -lgtest -pthread

%_fuzzer: test/fuzz/%_fuzzer.o $(TESTED_OBJS)
	$(LINK_PROGRAM) -fsanitize=fuzzer

SQL_SOURCES := $(shell find '$(TOP)/sql' -name '*.sql')
webhooks--$(EXTVERSION).sql: $(SQL_SOURCES)
	'$(TOP)/scripts/lib/expand-sql' '$(TOP)/sql/webhooks.sql' > $@
$(UPDATES): $(SQL_SOURCES)
	'$(TOP)/scripts/lib/expand-sql' '$(TOP)/sql/updates/$@' > $@

all: $(PROGRAMS)

.PHONY: install-programs uninstall-programs
install: install-programs
install-programs: $(PROGRAMS) installdirs
	$(INSTALL_PROGRAM) $(PROGRAMS) '$(DESTDIR)$(pkglibdir)/'

uninstall: uninstall-programs
uninstall-programs:
	rm -f $(foreach program,$(PROGRAMS),'$(DESTDIR)$(pkglibdir)/$(program)') '$(DESTDIR)$(bindir)/webhooks_server'

-include $(wildcard src/*/*.d src/*/*/*.d test/*/*.d)

endif
