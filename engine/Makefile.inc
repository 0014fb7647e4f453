# What the CLI shares with the engine: the abx home and what is in it.
noinst_LIBRARIES += engine/libhome.a
engine_libhome_a_SOURCES = \
	engine/argv.c engine/argv.h \
	engine/catalog.c engine/catalog.h \
	engine/digest.c engine/digest.h \
	engine/discovery.c engine/discovery.h \
	engine/home.c engine/home.h \
	engine/manifest.c engine/manifest.h \
	engine/toml.cc engine/toml.h \
	engine/version.c engine/version.h

home_libs = engine/libhome.a $(epp_libs) $(TOML_LIBS) $(BSD_LIBS) -lstdc++
