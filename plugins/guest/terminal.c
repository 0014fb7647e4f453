#include "plugins/guest/terminal.h"

#include <fcntl.h>
#include <termios.h>

int
terminal_read_size(json_object *params, struct winsize *ret_size, struct abx_error *err)
{
	int64_t cols = 80, rows = 24;

	if (js_read(params, err, JS_FIELD("cols", &cols, .min = 1, .max = UINT16_MAX),
		JS_FIELD("rows", &rows, .min = 1, .max = UINT16_MAX)) < 0)
		return -1;
	*ret_size = (struct winsize){ .ws_col = cols, .ws_row = rows };
	return 0;
}

int
terminal_open(const struct winsize *size, int stdio[3])
{
	auto_fd int master = open("/dev/pts/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
	struct termios modes;

	if (master < 0 || unlockpt(master) < 0 || ioctl(master, TIOCSWINSZ, size) < 0 || tcgetattr(master, &modes) < 0)
		return -1;
	modes.c_iflag |= IUTF8; /* so that a backspace erases a whole character */
	tcsetattr(master, TCSANOW, &modes);
	for (int fd = 0; fd < 3; fd++)
		if ((stdio[fd] = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0)
			return -1;
	return take_fd(&master);
}
