#pragma once

#include "analyzer/trace/trace.h"

namespace cudatrace {

// Adds one record to the table for its type. A type that this build does not know is skipped.
void decode_record(const Record& record, Trace& trace);

}  // namespace cudatrace
