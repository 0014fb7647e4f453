export PKG_CONFIG_PATH := $(PKG_CONFIG_PATH):@PKG_CONFIG_FOLDER@
CFLAGS = -O2 -Wall -Wextra

provider: provider.c sandbox.c command.c files.c sandbox.h
	$(CC) -std=gnu2x $(CFLAGS) $(filter %.c,$^) $$(pkg-config --cflags --libs libepp) -o $@
