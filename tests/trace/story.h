// Builds a trace call by call, for what no scenario on the fake driver can stage: other hosts, clocks and damage.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "analyzer/inputs/inputs.h"
#include "analyzer/model/process/process.h"
#include "analyzer/report/report.h"
#include "analyzer/trace/entries.h"
#include "analyzer/trace/writer.h"

namespace cudatrace {

struct StoryCall {
  std::map<std::string, uint64_t> arguments;  // by column; the others are 0
  int result = 0;
  std::string site = "main";  // calls with one site have one stack, a Python frame of that name
  Id kernel = 0;
  Id image = 0;
  uint32_t flags = 0;
  std::string outer;  // the runtime query that made it
  format::Ticket ticket;
};

class Story {
 public:
  static constexpr uint64_t kContext = 0xc000;
  static constexpr Time kStart = 1'000'000'000'000;

  // Each may be changed at any point. `process` and `status` are written last.
  format::Process process{.time = kStart, .wall_time_ns = 1'700'000'000'000'000'000, .pid = 100};
  format::Status status;
  std::string host = "node";
  std::string run;
  std::vector<std::string> command = {"./app"};
  std::vector<uint64_t> ancestors;
  Time now = kStart;  // every call takes 10 microseconds
  uint32_t thread = 100;
  uint64_t context = 0;
  TraceWriter writer;  // for any other record

  // Driver 580.65.06 for CUDA 13.0, cuInit, an H100 with the given attributes added, and its primary context.
  Story& start(const std::map<uint64_t, uint64_t>& attributes = {});
  Id binary(const std::string& path, const std::string& real_path = "");
  Id stack(const std::string& site, uint32_t flags = 0);
  // Makes the site a native frame in that binary. It must come before the site's first use.
  Id native_stack(const std::string& site, Id binary);
  Id kernel(const std::string& name, const std::vector<uint64_t>& layout = {});
  void environment(const std::vector<std::string>& variables);
  void fact(const std::string& name, const std::string& value);

  // `symbol` is as the shim's tables have it: "cuMemAlloc_v2". Further items can be added through `writer`.
  format::CallKey call(const std::string& symbol, const StoryCall& details = {});
  // A runtime call around the driver calls that `inside` makes.
  format::CallKey call(const std::string& symbol, const StoryCall& details, const std::function<void()>& inside);
  format::CallKey launch(Id kernel, StoryCall details = {});

  Id function(const std::string& symbol);
  // The last call, as an object remembers it.
  Moment moment() const { return last_moment_; }
  // It can be changed until the trace is taken.
  Object& object(ObjectKind kind, uint64_t handle, uint64_t size = 0);
  Object& allocate(uint64_t address, uint64_t size, const std::string& site = "main");

  Story& exit(int code);
  std::string bytes() const;
  TraceInput input() const;
  Report report() const;

 private:
  std::map<std::string, Id> functions_;
  std::map<std::string, Id> stacks_;
  std::deque<Object> objects_;
  Id binaries_ = 0;
  Id kernels_ = 0;
  Id outer_ = 0;
  Moment last_moment_;
};

// The model of one story, as the only process of its job.
struct Modelled {
  explicit Modelled(const Story& story)
      : trace("t", story.bytes()), job{{Peer::of(trace)}}, process(trace, symbolizer, job, job.peers[0]) {}

  Trace trace;
  Symbolizer symbolizer;
  Job job;
  Process process;
};

Report report_on(const std::vector<TraceInput>& inputs);

// "error:double-free note:unknown", so that one comparison checks a whole report.
std::string verdicts(const Report& report);

// All that a finding says.
std::string words_of(const Finding& finding);

}  // namespace cudatrace
