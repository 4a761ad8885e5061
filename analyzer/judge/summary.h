// What a report says of each process, whether or not anything failed in it.
#pragma once

#include "analyzer/model/process/process.h"
#include "analyzer/report/report.h"

namespace cudatrace {

ProcessSummary summarize(const Process& process);

// The GPU memory over time of the stacks that allocated the most.
std::vector<ReportDetails::MemorySeries> memory_series_of(const Process& process);

// Each a sentence that names no process, so that those of many processes can be counted together.
std::vector<std::string> blind_spots_of(const Process& process);

}  // namespace cudatrace
