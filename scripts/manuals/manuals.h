/* The man pages and shell completions, which the build prints from the tables of commands and options. */
#pragma once

#include "cli/options.h"
#include "cli/subcommands.h"

/* What a completion offers for a placeholder, such as FILE or near|none. */
struct offer {
	enum offer_kind {
		OFFER_WORDS,
		OFFER_LIST,  /* the words, and more of them after a comma */
		OFFER_FILES, /* the words, and the names of files */
		OFFER_FOLDERS,
	} kind;
	struct text words; /* separated by blanks */
	bool has_jobs;     /* the ids and names that 'allot --complete-jobs' prints */
};

#define SCOPED_OFFER SCOPED(offer_free) struct offer

/* A NULL placeholder offers nothing. */
struct offer offer_for(const char *placeholder, const struct subcommand *command);
void offer_free(struct offer *offer);

/* It stands for allot itself, before any command's name. */
extern const struct subcommand prelude;

bool takes_command_line(const struct subcommand *command);

/* Each adds what replaces the line @GENERATED@ in its template. */
void add_bash_tables(struct text *out);
void add_zsh_tables(struct text *out);
void add_fish_tables(struct text *out);
void add_main_page_tables(struct text *out);

void add_main_page_start(struct text *out);
void add_command_page(struct text *out, const struct subcommand *command);
void add_plugin_page(struct text *out);
