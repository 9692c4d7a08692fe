#include "job/code/workspace.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>

#include "base/names.h"
#include "base/paths.h"
#include "job/code/git.h"

/* These lie beside a workspace: until it is cleared, once it never will be, and while a file is copied. */
#define MARKER ".allot-temporary"
#define KEPT_MARKER ".allot-kept"
#define PART ".allot-part"
#define LONGEST_LISTING MINUTE

/* Goes through a folder of the workspace and the folder that it stands for, side by side. */
struct walk {
	struct text here;
	struct text there;
	const struct workspace *workspace;
	const struct archive *archive;
	const struct archive *earlier;  /* the code of `there`, if that is an earlier job's; or NULL */
	const struct tree_files *files; /* what the tree has now; NULL when `there` is not the tree */
};

#define SCOPED_WALK SCOPED(walk_free) struct walk

static void walk_free(struct walk *walk)
{
	text_free(&walk->here);
	text_free(&walk->there);
}

/* The path from the top of the workspace; or "" outside it. */
static const char *inner_path(const struct walk *walk)
{
	const char *rest = after_prefix(text_string(&walk->here), walk->workspace->path);

	return rest && *rest == '/' ? rest + 1 : "";
}

/* Calls the function with both paths extended by each name that the listed folder has. */
static int visit_each(struct walk *walk, const struct text *listed, int (*visit)(struct walk *))
{
	const size_t here = walk->here.length;
	const size_t there = walk->there.length;
	SCOPED_NAMES names = { 0 };
	int result = 0;

	names_list_all(&names, listed->length > 0 ? listed->data : "/", SIZE_MAX);
	for (size_t i = 0; result >= 0 && i < names.count; i++) {
		text_printf(&walk->here, "/%s", names.items[i]);
		text_printf(&walk->there, "/%s", names.items[i]);
		result = walk->here.failed || walk->there.failed ? -1 : visit(walk);
		text_truncate(&walk->here, here);
		text_truncate(&walk->there, there);
	}
	return result;
}

static void add_parent(struct text *out, const char *path)
{
	text_append(out, path, MAX(basename(path) - 1 - path, 0));
}

static void start_above(struct walk *walk, const char *there)
{
	add_parent(&walk->here, walk->workspace->path);
	add_parent(&walk->there, there);
}

static const char *sibling(char out[PATH_MAX], const char *path, const char *name)
{
	snprintf(out, PATH_MAX, "%.*s%s", (int)(basename(path) - path), path, name);
	return out;
}

static bool is_folder(const char *path, int flags)
{
	struct stat status;

	return fstatat(AT_FDCWD, path, &status, flags) == 0 && S_ISDIR(status.st_mode);
}

static void add_link_target(struct text *out, const char *path)
{
	char target[PATH_MAX];
	ssize_t size = readlink(path, target, sizeof target);

	text_append(out, target, MAX(size, 0));
}

void workspace_choose(struct text *path, const char *top, const struct job_folder *folder, uint32_t id)
{
	text_printf(path, "%s/" WORK_FOLDER, top);
	mkdir(text_string(path), 0777);
	if (faccessat(AT_FDCWD, text_string(path), W_OK, AT_EACCESS) < 0 ||
	    !is_folder(text_string(path), 0)) {
		text_truncate(path, 0);
		text_printf(path, "%s/work", folder->path.data);
	}
	/* The tree's whole path is repeated, so that no path with ".." leads out of the job's folder. */
	text_printf(path, "/" LEASE_ID "%s", id, top);
}

/* The length of the path of the job's own folder, with which a workspace's begins. */
static size_t root_length(const char *workspace, const char *top)
{
	return strlen(workspace) - MIN(strlen(top), strlen(workspace));
}

static uint32_t job_of(const char *workspace, const char *top)
{
	const char *slash = memrchr(workspace, '/', root_length(workspace, top));

	return slash ? strtoul(slash + 1, NULL, 16) : 0;
}

static int create_file(const char *path, const char *bytes, size_t size, mode_t mode)
{
	SCOPED_FD fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);

	if (fd < 0)
		return -1;
	if (text_write(&(struct text){ .data = (char *)bytes, .length = size }, fd) == 0)
		return 0;
	unlink(path);
	return -1;
}

/* A file that is there already is an earlier attempt's, and stays, unless a power cut has left it empty. */
static int extract(char *path, const char *part, const struct archived_file *file)
{
	SCOPED_MEMORY char *target = S_ISLNK(file->mode) ? strndup(file->bytes, file->size) : NULL;
	struct stat status;

	if (lstat(path, &status) == 0 && (status.st_size > 0 || !S_ISREG(status.st_mode)))
		return 0;
	if (S_ISLNK(file->mode) ? !target || symlink(target, part) < 0
				: create_file(part, file->bytes, file->size, file->mode & 0777) < 0)
		return -1;
	if (rename(part, path) == 0)
		return 0;
	make_parents(path, 0777);
	return rename(part, path);
}

/* A link such as ../../data leads nowhere from the workspace, so it goes by way of the tree's own. */
static int mend_link(const char *path, const char *original)
{
	if (access(path, F_OK) == 0 || access(original, F_OK) < 0)
		return 0;
	return unlink(path) < 0 ? -1 : symlink(original, path);
}

static int extract_all(const struct workspace *workspace, const struct archive *archive)
{
	char part[PATH_MAX];

	unlink(sibling(part, workspace->path, PART));
	for (size_t i = 0; i < archive->count; i++) {
		SCOPED_TEXT path = { 0 };

		text_printf(&path, "%s/%s", workspace->path, archive->files[i].path);
		if (path.failed || extract(path.data, part, &archive->files[i]) < 0)
			return -1;
	}
	return 0;
}

static int mend_links(const struct workspace *workspace, const struct archive *archive)
{
	for (size_t i = 0; i < archive->count; i++) {
		SCOPED_WALK link = { 0 };

		if (!S_ISLNK(archive->files[i].mode))
			continue;
		text_printf(&link.here, "%s/%s", workspace->path, archive->files[i].path);
		text_printf(&link.there, "%s/%s", workspace->top, archive->files[i].path);
		if (mend_link(text_string(&link.here), text_string(&link.there)) < 0)
			return -1;
	}
	return 0;
}

/* Whether this entry of a workspace is as allot made it: that frozen file, or a link to `original`. */
static bool is_untouched(const char *path, const struct archived_file *file, const char *original)
{
	SCOPED_TEXT bytes = { 0 };
	struct stat status;

	if (lstat(path, &status) < 0)
		return false;
	if (S_ISLNK(status.st_mode))
		add_link_target(&bytes, path);
	else if (!file || !S_ISREG(status.st_mode) || (size_t)status.st_size != file->size ||
		 text_read_file(&bytes, AT_FDCWD, path, file->size) < 0)
		return false;
	return (S_ISLNK(status.st_mode) && equal(text_string(&bytes), original)) ||
	       (file && bytes.length == file->size &&
		memcmp(text_string(&bytes), file->bytes, file->size) == 0);
}

/* Whether `here` is a link to a file, of which `there` is a later version. */
static bool is_outdated(const struct walk *walk)
{
	struct stat here;
	struct stat there;

	return lstat(walk->here.data, &here) == 0 && S_ISLNK(here.st_mode) &&
	       stat(walk->here.data, &here) == 0 && !S_ISDIR(here.st_mode) &&
	       stat(walk->there.data, &there) == 0 &&
	       (COMPARE(there.st_ctim.tv_sec, here.st_ctim.tv_sec)
			?: COMPARE(there.st_ctim.tv_nsec, here.st_ctim.tv_nsec)) > 0;
}

/*
 * An earlier job that was killed has left its code and links beside its results. A result takes the place of
 * an older one, and of a frozen file, which is what some run before that job had left in the tree.
 */
static bool take_if_result(const struct walk *walk)
{
	const char *inner = inner_path(walk);
	const struct archived_file *frozen = archive_find(walk->archive, inner);
	const char *path = walk->workspace->path;
	SCOPED_TEXT original = { 0 };

	add_parent(&original, walk->workspace->top);
	text_add(&original, walk->here.data + (basename(path) - 1 - path));
	if (is_untouched(walk->there.data, archive_find(walk->earlier, inner), text_string(&original)))
		return false;
	if (frozen && is_untouched(walk->here.data, frozen, "") ? walk->earlier->map != NULL
								: is_outdated(walk))
		unlink(walk->here.data);
	return true;
}

static int make_link(const struct walk *walk)
{
	return (walk->earlier ? link_to_result : symlink)(walk->there.data, walk->here.data);
}

static int link_entry(struct walk *walk);

/* Two earlier jobs have each made a folder of this name, so the link to one becomes a folder for both. */
static int split_link(struct walk *walk)
{
	const struct archive no_code = { 0 };
	SCOPED_WALK first = { .workspace = walk->workspace, .archive = walk->archive, .earlier = &no_code };
	SCOPED_MEMORY char *linked = realpath(walk->here.data, NULL);
	SCOPED_MEMORY char *other = realpath(walk->there.data, NULL);

	if (!linked || !other || equal(linked, other) || !is_folder(linked, 0) ||
	    archive_find(walk->archive, inner_path(walk)))
		return 0;
	text_add(&first.here, walk->here.data);
	text_add(&first.there, linked);
	if (unlink(walk->here.data) < 0 || mkdir(walk->here.data, 0777) < 0)
		return -1;
	return visit_each(&first, &first.there, link_entry);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the code's folders. */
static int link_entry(struct walk *walk)
{
	const char *inner = inner_path(walk);
	const char *here = walk->here.data;
	const struct tree_file *listed = walk->files ? tree_files_find(walk->files, inner) : NULL;

	/* Code that came after the freeze stays out, and so does what Python compiled from other code. */
	if ((listed && (listed->is_tracked || !walk->workspace->sees_new_files)) ||
	    equal(inner, WORK_FOLDER) || equal(basename(here), "__pycache__") ||
	    equal(basename(here), KEPT_MARKER) || (walk->earlier && !take_if_result(walk)))
		return 0;
	if (!is_folder(walk->there.data, 0))
		return make_link(walk) == 0 || errno == EEXIST ? 0 : -1;
	if (!is_folder(here, AT_SYMLINK_NOFOLLOW)) {
		bool has_code = walk->files && tree_files_are_tracked_below(walk->files, inner);

		if ((has_code ? mkdir(here, 0777) : make_link(walk)) < 0 &&
		    (errno != EEXIST || split_link(walk) < 0))
			return -1;
	}
	return is_folder(here, AT_SYMLINK_NOFOLLOW) ? visit_each(walk, &walk->there, link_entry) : 0;
}

static int link_neighbour(struct walk *walk)
{
	return equal(walk->here.data, walk->workspace->path) ? 0 : link_entry(walk);
}

static int link_rest(const struct workspace *workspace, const struct archive *archive,
		     const struct tree_files *files)
{
	SCOPED_WALK tree = { .workspace = workspace, .archive = archive, .files = files };
	SCOPED_WALK neighbours = { .workspace = workspace, .archive = archive };

	for (size_t i = 0; i < workspace->earlier.count; i++) {
		const char *path = workspace->earlier.items[i];
		SCOPED_ARCHIVE code = { 0 };
		SCOPED_WALK results = { .workspace = workspace, .archive = archive, .earlier = &code };

		if (archive_open(&code, workspace->folder, job_of(path, workspace->top),
				 &(struct error){ 0 }) < 0)
			archive_close(&code);
		start_above(&results, path);
		if (!equal(path, workspace->path) && visit_each(&results, &results.there, link_entry) < 0)
			return -1;
	}
	/* The folder above the tree may be one that cannot be listed. */
	text_add(&tree.here, workspace->path);
	text_add(&tree.there, workspace->top);
	start_above(&neighbours, workspace->top);
	return visit_each(&tree, &tree.there, link_entry)
		       ?: visit_each(&neighbours, &neighbours.there, link_neighbour);
}

/* The job's own folder is never a link, since ".." would lead from there to the code as it is now. */
static int make_folders(const struct workspace *workspace)
{
	SCOPED_TEXT above = { 0 };
	SCOPED_TEXT start = { 0 };
	char path[PATH_MAX];

	text_append(&above, workspace->path, root_length(workspace->path, workspace->top));
	text_printf(&start, "%s%s/", workspace->path, workspace->start);
	if (above.failed || start.failed)
		return -1;
	make_parents(above.data, 0777);
	/* The tree may have had private folders, whose modes are not kept. */
	mkdir(above.data, 0700);
	create_file(sibling(path, above.data, ".gitignore"), "*\n", 2, 0666);
	git_protect_work_folder(workspace->top);
	make_parents(start.data, 0777);
	return create_file(sibling(path, workspace->path, MARKER), "", 0, 0666) == 0 || errno == EEXIST ? 0
													: -1;
}

static int copy_results(struct workspace *workspace)
{
	SCOPED_MEMORY char *root = strndup(workspace->path, root_length(workspace->path, workspace->top));

	return root ? copies_make(&workspace->copies, root) : -1;
}

int workspace_make(struct workspace *workspace, const struct archive *archive, struct error *error)
{
	SCOPED_TREE_FILES files = { 0 };
	/* A tree that git can no longer list may still have the job's data. */
	bool is_listed =
		git_list_files(&files, workspace->top, true, deadline_after(LONGEST_LISTING), error) == 0;

	if (make_folders(workspace) < 0 || extract_all(workspace, archive) < 0 ||
	    link_rest(workspace, archive, is_listed ? &files : NULL) < 0 ||
	    mend_links(workspace, archive) < 0 || (!workspace->owns_earlier && copy_results(workspace) < 0))
		return fail_errno(error, "make room there", "cannot put the frozen code in %s",
				  workspace->path);
	return 0;
}

void workspace_keep(const char *top)
{
	char marker[PATH_MAX];
	char kept[PATH_MAX];

	rename(sibling(marker, top, MARKER), sibling(kept, top, KEPT_MARKER));
}

static bool is_folder_of_code(const struct walk *walk)
{
	for (size_t i = 0; i < walk->archive->count; i++) {
		const char *rest = after_prefix(walk->archive->files[i].path, inner_path(walk));

		if (rest && (*rest == '/' || !*inner_path(walk)))
			return true;
	}
	return false;
}

/* It follows no link, so whatever the job has done, nothing outside the workspace is removed. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as the code's folders. */
static int clear_entry(struct walk *walk)
{
	/* What Python has compiled is as large as the code, and of no use without it. */
	if (fnmatch("*/__pycache__/*.pyc", walk->here.data, 0) == 0 ||
	    is_untouched(walk->here.data, archive_find(walk->archive, inner_path(walk)), walk->there.data)) {
		unlink(walk->here.data);
	} else if (is_folder(walk->here.data, AT_SYMLINK_NOFOLLOW) &&
		   (is_folder(walk->there.data, 0) || equal(basename(walk->here.data), "__pycache__") ||
		    is_folder_of_code(walk))) {
		visit_each(walk, &walk->here, clear_entry);
		rmdir(walk->here.data);
	}
	return 0;
}

void workspace_clear(struct workspace *workspace, const struct archive *archive)
{
	SCOPED_WALK walk = { .workspace = workspace, .archive = archive };
	char path[PATH_MAX];

	if (unlink(sibling(path, workspace->path, MARKER)) < 0 ||
	    access(sibling(path, workspace->path, KEPT_MARKER), F_OK) == 0)
		return;
	copies_undo(&workspace->copies);
	start_above(&walk, workspace->top);
	visit_each(&walk, &walk.here, clear_entry);
	/* What the job wrote to a path such as ../out is found from its workspace. */
	while (walk.here.length >= MAX(root_length(workspace->path, workspace->top), 1)) {
		if (rmdir(walk.here.data) < 0) {
			snprintf(path, sizeof path, "%s/", workspace->path);
			make_parents(path, 0777);
			return;
		}
		text_truncate(&walk.here, basename(walk.here.data) - 1 - walk.here.data);
	}
}
