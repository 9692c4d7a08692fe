/* Usage: print-manuals SOURCE_DIR. It writes into the current folder, which must have a folder man1. */
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include "base/fds.h"

#include "manuals.h"

#define MARK "@GENERATED@\n"

/* Empties the text, for the next file. */
static void save(struct text *out, const char *path)
{
	SCOPED_FD fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);

	if (fd < 0 || text_write(out, fd) < 0)
		err(EXIT_FAILURE, "cannot write %s", path);
	text_truncate(out, 0);
}

static void fill_template(struct text *out, int source, const char *path,
			  void (*add_tables)(struct text *out))
{
	SCOPED_TEXT template = { 0 };

	if (text_read_file(&template, source, path, MIB) < 0)
		err(EXIT_FAILURE, "cannot read %s", path);

	const char *mark = strstr(text_string(&template), MARK);

	if (!mark)
		errx(EXIT_FAILURE, "%s lacks the line " MARK, path);
	text_append(out, template.data, mark - template.data);
	add_tables(out);
	text_add(out, mark + strlen(MARK));
}

int main(int argc, char **argv)
{
	SCOPED_FD source = argc == 2 ? open(argv[1], O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
	SCOPED_TEXT out = { 0 };
	char path[PATH_MAX];

	if (source < 0)
		errx(EXIT_FAILURE, "name the folder of allot's source");
	FOR_EACH_SUBCOMMAND (command) {
		snprintf(path, sizeof path, "man1/allot-%s.1", command->name);
		add_command_page(&out, command);
		save(&out, path);
	}
#ifdef WITH_PLUGIN
	add_plugin_page(&out);
	save(&out, "man1/allot-kubelet.1");
#endif
	add_main_page_start(&out);
	fill_template(&out, source, "man/allot.1.in", add_main_page_tables);
	save(&out, "man1/allot.1");
	fill_template(&out, source, "completions/allot.bash.in", add_bash_tables);
	save(&out, "allot.bash");
	fill_template(&out, source, "completions/allot.zsh.in", add_zsh_tables);
	save(&out, "allot.zsh");
	/* The build takes this file as proof of all, so it comes last. */
	fill_template(&out, source, "completions/allot.fish.in", add_fish_tables);
	save(&out, "allot.fish");
	return EXIT_SUCCESS;
}
