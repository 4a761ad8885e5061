#include "tests/trace/story.h"

#include <fmt/core.h>

#include <ranges>

#include "analyzer/judge/diagnose.h"
#include "analyzer/support/text.h"
#include "shim/api/api.h"

namespace cudatrace {
namespace {

constexpr Time kHalfCall = 5'000;

// From the shim's own tables, so that a rule cannot pass by reading a column that no real trace has.
const shim::FunctionInfo& real_function(const std::string& symbol) {
  for (const shim::FunctionInfo& info : shim::kFunctions | std::views::reverse) {
    if (name_of(info) == symbol) return info;
  }
  throw std::logic_error(symbol + " is not wrapped");
}

std::vector<std::string> real_columns(const std::string& symbol) {
  std::vector<std::string> texts;
  for (const shim::Column& column : columns_of(real_function(symbol))) texts.emplace_back(shim::kStrings + column.text);
  return texts;
}

std::vector<uint64_t> words_for(const std::string& symbol, std::map<std::string, uint64_t> arguments) {
  std::vector<uint64_t> words;
  for (const std::string& column : real_columns(symbol)) {
    const auto given = arguments.extract(column.substr(0, column.find(' ')));
    words.push_back(given ? given.mapped() : 0);
  }
  if (!arguments.empty()) throw std::logic_error(symbol + " has no column " + arguments.begin()->first);
  return words;
}

}  // namespace

Story& Story::start(const std::map<uint64_t, uint64_t>& attributes) {
  writer.record(
      format::Driver{.binary = binary("/usr/lib/libcuda.so.1", "/usr/lib/libcuda.so.580.65.06"), .version = 13000});
  call("cuInit", {.site = "start"});
  status.init_time = now;
  status.init_stack = stack("start");
  status.init_pid = process.pid;
  std::map<uint64_t, uint64_t> all = attributes;
  all.insert({{1, 1024},
              {2, 1024},
              {3, 1024},
              {4, 64},
              {5, 2147483647},
              {6, 65535},
              {7, 65535},
              {8, 49152},
              {10, 32},
              {12, 65536},
              {16, 132},
              {41, 1},
              {75, 9},
              {76, 0},
              {97, 232448}});
  std::vector<uint64_t> words;
  for (const auto& [key, value] : all) words.insert(words.end(), {key, value});
  writer.record(format::Device{.memory_bytes = uint64_t{80} << 30})
      .item(ItemType::name, "NVIDIA H100")
      .item(ItemType::identity, "GPU-0")
      .item(ItemType::text, "0000:01:00.0")
      .words(words);
  call("cuDevicePrimaryCtxRetain", {.arguments = {{"pctx", kContext}}, .site = "start"});
  context = kContext;
  object(ObjectKind::context, kContext, 1).parent = 1;
  return *this;
}

Id Story::binary(const std::string& path, const std::string& real_path) {
  writer.record(format::Binary{.id = ++binaries_, .seen = now})
      .item(ItemType::path, path)
      .item(ItemType::path, real_path);
  return binaries_;
}

Id Story::stack(const std::string& site, uint32_t flags) {
  const auto [entry, fresh] = stacks_.try_emplace(site, stacks_.size() + 1);
  const Id id = entry->second;
  if (fresh) {
    writer.record(format::PythonCode{.id = id}).item(ItemType::path, "app.py").item(ItemType::name, site);
    writer.record(format::Stack{.id = id, .flags = flags}).words({format::python_frame(id, id)});
  }
  return id;
}

Id Story::native_stack(const std::string& site, Id binary) {
  const Id id = stacks_.try_emplace(site, stacks_.size() + 1).first->second;
  writer.record(format::Stack{.id = id}).words({format::locate(binary, 0x1000 + id)});
  return id;
}

Id Story::kernel(const std::string& name, const std::vector<uint64_t>& layout) {
  const Id id = ++kernels_;
  writer.record(format::Kernel{.id = id, .handle = 0xf000 + id, .context = context, .time = now})
      .item(ItemType::name, name)
      .words(layout);
  return id;
}

void Story::environment(const std::vector<std::string>& variables) {
  writer.record(format::Environment{.time = now});
  for (const std::string& variable : variables) writer.item(ItemType::variable, variable);
}

void Story::fact(const std::string& name, const std::string& value) {
  writer.record(format::HostFact{.time = now}).item(ItemType::name, name).item(ItemType::text, value);
}

Id Story::function(const std::string& symbol) {
  const auto [entry, fresh] = functions_.try_emplace(symbol, functions_.size() + 1);
  if (fresh) {
    writer.record(format::Function{.id = entry->second,
                                   .api = real_function(symbol).api,
                                   .is_query = (real_function(symbol).flags & shim::kQuery) != 0 ? 1U : 0U,
                                   .per_thread_stream = contains(symbol, "_pt") ? 1U : 0U});
    writer.item(ItemType::name, symbol);
    for (const std::string& column : real_columns(symbol)) writer.item(ItemType::column, column);
  }
  return entry->second;
}

format::CallKey Story::call(const std::string& symbol, const StoryCall& details) {
  return call(symbol, details, [] {});
}

format::CallKey Story::call(const std::string& symbol, const StoryCall& details, const std::function<void()>& inside) {
  format::Call record{.start = now += kHalfCall,
                      .context = context,
                      .thread = thread,
                      .result = details.result,
                      .function = function(symbol),
                      .outer = details.outer.empty() ? outer_ : function(details.outer),
                      .stack = stack(details.site),
                      .kernel = details.kernel,
                      .image = details.image,
                      .flags = details.flags,
                      .ticket = details.ticket};
  const Id outside = std::exchange(outer_, record.function);
  inside();
  outer_ = outside;
  now += kHalfCall;
  record.end = contains(symbol, "Launch") && details.result == 0 ? 0 : now;
  writer.record(record).words(words_for(symbol, details.arguments));
  last_moment_ = {record.start, thread, record.stack, record.function, record.outer};
  return {record.start, thread};
}

format::CallKey Story::launch(Id kernel, StoryCall details) {
  details.kernel = kernel;
  details.arguments.insert({{"f", 0xf000 + kernel},
                            {"gridDimX", 1},
                            {"gridDimY", 1},
                            {"gridDimZ", 1},
                            {"blockDimX", 32},
                            {"blockDimY", 1},
                            {"blockDimZ", 1}});
  return call("cuLaunchKernel", details);
}

Object& Story::object(ObjectKind kind, uint64_t handle, uint64_t size) {
  Object& made = objects_.emplace_back(
      Object{.kind = kind, .device = 0, .handle = handle, .size = size, .context = context, .created = moment()});
  made.created.time = now;
  return made;
}

Object& Story::allocate(uint64_t address, uint64_t size, const std::string& site) {
  call("cuMemAlloc_v2", {.arguments = {{"dptr", address}, {"bytesize", size}}, .site = site});
  return object(ObjectKind::device_memory, address, size);
}

Story& Story::exit(int code) {
  status.end = format::End::exited;
  status.code = code;
  status.end_time = now += kHalfCall;
  return *this;
}

std::string Story::bytes() const {
  TraceWriter head;
  head.record(status).record(process).item(ItemType::host, host).item(ItemType::user, "user");
  head.item(ItemType::identity, run).item(ItemType::identity, "boot of " + host).item(ItemType::path, "/opt/app");
  for (const std::string& word : command) head.item(ItemType::argument, word);
  head.words(ancestors);
  for (const Object& made : objects_) head.record(made);
  return head.bytes() + writer.bytes().substr(sizeof(format::FileHeader));
}

TraceInput Story::input() const { return trace_in_memory(fmt::format("app.{}.cudatrace", process.pid), bytes()); }

Report Story::report() const { return report_on({input()}); }

Report report_on(const std::vector<TraceInput>& inputs) {
  Symbolizer symbolizer;
  return diagnose(inputs, symbolizer);
}

std::string verdicts(const Report& report) {
  constexpr std::array kSeverities = {"error", "warning", "note"};
  std::vector<std::string> all;
  all.reserve(report.findings.size());
  for (const Finding& finding : report.findings) {
    all.push_back(fmt::format("{}:{}", kSeverities.at(static_cast<size_t>(finding.severity)), cause_id(finding.cause)));
  }
  return joined(all, " ");
}

std::string words_of(const Finding& finding) {
  std::vector<std::string> lines = {finding.summary, finding.call};
  for (const Frame& frame : finding.stack) lines.push_back(frame.function);
  for (const Evidence& evidence : finding.evidence) {
    lines.push_back(evidence.text);
    for (const auto& row : evidence.rows) lines.push_back(joined(row, " "));
    for (const Frame& frame : evidence.stack) lines.push_back(frame.function);
  }
  for (const Fix& fix : finding.fixes) lines.push_back(fix.text + " " + fix.command);
  return joined(lines, "\n");
}

}  // namespace cudatrace
