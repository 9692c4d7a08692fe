/* A snapshot is refused with a cause; or it can be written out and read again, and its machine discovered. */
#include "fuzz.h"
#include "machine/snapshot.h"

void fuzz(const char *bytes, size_t size)
{
	SCOPED(context_close)
	struct context context = NO_CONTEXT;
	SCOPED(recording_free) struct recording again = { 0 };
	SCOPED_TEXT written = { 0 };
	struct error error;

	if (snapshot_parse(&context.machine.recording, bytes, size, &error) < 0) {
		REQUIRE(error.code == ERROR_INPUT && error.remedy);
		return;
	}
	snapshot_write(&written, &context.machine.recording);
	REQUIRE(snapshot_parse(&again, written.data, written.length, &error) == 0);
	REQUIRE(again.count == context.machine.recording.count);
	fuzz_context(&context);
}
