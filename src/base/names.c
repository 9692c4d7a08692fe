#include "base/names.h"

#include <dirent.h>
#include <fcntl.h>

int names_add(struct names *names, const char *name, size_t length)
{
	SCOPED_MEMORY char *copy = strndup(name, length);
	char **item = copy ? APPEND(names->items, names->count) : NULL;

	if (!item)
		return -1;
	*item = MOVE(copy);
	return 0;
}

bool names_has(const struct names *names, const char *name)
{
	for (size_t i = 0; i < names->count; i++)
		if (equal(names->items[i], name))
			return true;
	return false;
}

int names_add_once(struct names *names, const char *name)
{
	return names_has(names, name) ? 0 : names_add(names, name, SIZE_MAX);
}

int names_unite(struct names *names, const struct names *with)
{
	for (size_t i = 0; i < with->count; i++)
		if (names_add_once(names, with->items[i]) < 0)
			return -1;
	return 0;
}

static bool is_listed(const char *name, bool with_hidden)
{
	return with_hidden ? !equal(name, ".") && !equal(name, "..") : *name != '.';
}

static int list_folder(struct names *names, int dir_fd, const char *path, bool with_hidden, size_t most)
{
	SCOPED_FD fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *folder = fd < 0 ? NULL : fdopendir(fd);
	int result = 0;

	if (!folder)
		return -1;
	move_fd(&fd);
	/* Only errno tells a failure from the end of the folder. */
	for (const struct dirent *entry; result == 0 && (errno = 0, entry = readdir(folder));)
		if (is_listed(entry->d_name, with_hidden))
			result = names->count < most ? names_add(names, entry->d_name, SIZE_MAX) : -1;
	result = result == 0 && errno != 0 ? -1 : result;
	closedir(folder);
	return result;
}

int names_list(struct names *names, int dir_fd, const char *path)
{
	return list_folder(names, dir_fd, path, false, SIZE_MAX);
}

int names_list_all(struct names *names, const char *path, size_t most)
{
	return list_folder(names, AT_FDCWD, path, true, most);
}

static int by_version(const void *a, const void *b)
{
	return strverscmp(*(char *const *)a, *(char *const *)b);
}

void names_sort(struct names *names)
{
	size_t kept = 0;

	SORT(names->items, names->count, by_version);
	for (size_t i = 0; i < names->count; i++) {
		if (kept > 0 && equal(names->items[kept - 1], names->items[i]))
			free(names->items[i]);
		else
			names->items[kept++] = names->items[i];
	}
	names->count = kept;
}

void names_free(struct names *names)
{
	for (size_t i = 0; i < names->count; i++)
		free_pointee(&names->items[i]);
	free_pointee(&names->items);
	*names = (struct names){ 0 };
}
