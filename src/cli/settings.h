/* Everything that options can say. */
#pragma once

#include "policy/request.h"
#include "vendor/cuda/need.h"

enum bind {
	BIND_DEFAULT,
	BIND_NEAR,
	BIND_NONE,
};

struct settings {
	bool help;
	const char *machine;
	const char *sysroot;

	bool all;
	bool json;
	bool count;
	bool watch;
	bool no_header;
	const char *columns;

	struct request request;
	nanos wait;
	nanos timeout;
	nanos grace;
	enum bind bind;
	enum id_style ids;

	unsigned jobs; /* or 0 for as many as there is room for */
	unsigned retries;
	bool each;
	bool slurm;
	bool is_agent; /* of a sweep with --slurm */
	bool dry_run;
	bool halt;
	bool resume;
	bool no_log;
	const char *log;
	const char *setup;
	nanos linger;
	bool svg;
	bool probe;

	unsigned ranks; /* or 0 for the launcher's count */
	bool keep_visible;

	const char *file;
	const char *config;
	bool yaml;
	bool skip_failed;

	const char *driver_dir;
	const char *kubelet_dir;
	nanos quarantine;

	char **invocation; /* the whole command line, as it was typed */
	char **operands;   /* what follows the options, up to a NULL */
	bool after_dashes;
};

struct settings settings_default(void);
