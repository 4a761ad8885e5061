// One zip that gives the same report on any machine.
#pragma once

#include <string>
#include <vector>

#include "analyzer/bundle/options.h"
#include "analyzer/inputs/inputs.h"
#include "analyzer/report/report.h"

namespace cudatrace {

struct Bundle {
  struct Member {
    std::string name;
    uint64_t size = 0;
  };

  std::string zip;
  std::string file_name;  // a suggestion, which reveals no more than the contents do
  std::vector<Member> members;
  Manifest manifest;
};

// `report` is what diagnose() gave for these inputs with this symbolizer, which so knows every look-up of the rules.
Bundle make_bundle(const std::vector<TraceInput>& inputs, const Report& report, Symbolizer& symbolizer,
                   const BundleOptions& options);

}  // namespace cudatrace
