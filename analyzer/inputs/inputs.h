// From what the user typed to the bytes of each trace.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "analyzer/inputs/manifest.h"
#include "analyzer/inputs/trace_input.h"
#include "analyzer/trace/trace.h"

namespace cudatrace {

// Each argument is a trace or an archive under any name, or a folder with those at any depth. Only the traces that
// are inside the fewest archives count, since a bundle often lies beside the traces that it was made from. Throws
// InputError for an argument that holds no trace.
std::vector<TraceInput> find_traces(const std::vector<std::string>& arguments);

struct FolderContents {
  std::vector<TraceInput> traces;
  std::vector<std::string> archives;                         // not yet opened
  std::vector<std::pair<std::string, InputError>> unlisted;  // the folders that could not be read
};

// What lies in a folder at any depth, or the file itself.
FolderContents list_traces_at(const std::string& path);

// A trace, or every trace in an archive.
std::vector<TraceInput> traces_in_file(const std::string& path);

// Throws InputError when writing to `output` would destroy one of the inputs.
void refuse_to_overwrite(const std::vector<TraceInput>& inputs, const std::string& output);

// Visits the traces with one in memory at a time. Warns of a damaged trace, and of an unreadable one that the user
// did not name. Throws InputError for an unreadable one that they did name, or when none can be read.
void for_each_trace(const std::vector<TraceInput>& inputs, const std::function<void(const Trace&)>& visit,
                    const std::function<void(std::string_view)>& warn);

TraceInput trace_in_memory(std::string name, std::string bytes);

// A copy that stays consistent although the process may still be writing.
std::string read_trace_file(const std::string& path);

// Empties each segment that the running process reused while the copy was read, since it may mix old and new records.
void drop_reused_segments(std::string& bytes, const std::function<std::string(uint64_t offset)>& read_header_again);

}  // namespace cudatrace
