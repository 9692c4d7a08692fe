/* A command with placeholders, from which each task's arguments are made. */
#pragma once

#include "sweep/input/parameters.h"

/* A task's values are the cells of its row, if there is a table, and then one from each list. */
struct template
{
	struct parameter_table *table; /* or NULL */
	size_t list_count;

	struct piece *pieces;
	size_t piece_count;
	bool has_port;

	struct text words; /* of the latest task */
	struct text line;
};

/* Adds what stands in braces, which is what a table's columns may be called. */
void template_find_names(struct names *names, char *const *command);
/* The first two fields must be set. The template points into the command. */
int template_parse(struct template *template, char *const *command, struct error *error);
/* Sets the task's line and words, which last until the next call. `position` starts at 1. */
int template_fill(struct template *template, const char *const *values, size_t position,
		  struct task_text *task, struct error *error);
void template_free(struct template *template);
