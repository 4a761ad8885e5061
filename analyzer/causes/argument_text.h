// The evidence that any call's arguments give, whether or not a rule knows the cause.
#pragma once

#include "analyzer/model/failures/history.h"
#include "analyzer/report/finding.h"

namespace cudatrace {

// "a stream", or for a kind that has no Object its C type: "a CUmemoryPool".
std::string handle_noun(const Argument& argument);

// The call's own arguments, over several rows: a routine may have twenty, and a report cuts a row that is too long.
void show_columns(Finding& finding, const Attempt& attempt);

// The structs and arrays that the call pointed to, member by member.
void show_members(Finding& finding, const Attempt& attempt);

// The call that worked, what differs from it, and what happened in between.
void show_precedent(Finding& finding, const Attempt& attempt, const Precedent& precedent);

// The last two, and what each handle and each pointer to memory was and where it was made.
void show_all_arguments(Finding& finding, const Attempt& attempt);

}  // namespace cudatrace
