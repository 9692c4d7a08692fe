/* A list of strings that it owns. */
#pragma once

#include "base/util.h"

struct names {
	char **items;
	size_t count;
};

#define SCOPED_NAMES SCOPED(names_free) struct names

int names_add(struct names *names, const char *name, size_t length);
bool names_has(const struct names *names, const char *name);
int names_add_once(struct names *names, const char *name);
int names_unite(struct names *names, const struct names *with);
/* The entries of a folder, less those that start with a dot. */
int names_list(struct names *names, int dir_fd, const char *path);
/* With those too, but for . and .. themselves. Fails at the first entry past `most`. */
int names_list_all(struct names *names, const char *path, size_t most);
/* In the order of the numbers in them, 2 before 10, without repeats. */
void names_sort(struct names *names);
void names_free(struct names *names);
