// Reports that others will read. Each is diagnosed from copies of the traces, as a bundle's is, so no rule and no
// renderer needs to know what is private.
#pragma once

#include <string>
#include <vector>

#include "analyzer/inputs/inputs.h"
#include "analyzer/report/report.h"

namespace cudatrace {

// In both, `report` is what diagnose() gave for these inputs with this symbolizer.

// What the reader of a default bundle would get, if a bundle had no limit on its size. `blind_spots` are put first.
Report redacted_report(const std::vector<TraceInput>& inputs, const Report& report, Symbolizer& symbolizer,
                       const std::vector<std::string>& blind_spots = {});

// For the job's own log. It keeps names and paths, and loses what the log did not hold before: the arguments that may
// be secrets, and the messages that were never printed.
Report report_for_log(const std::vector<TraceInput>& inputs, Report report, Symbolizer& symbolizer);

}  // namespace cudatrace
