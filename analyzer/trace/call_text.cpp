#include "analyzer/trace/call_text.h"

#include <fmt/core.h>

#include <bit>

#include "analyzer/support/text.h"
#include "analyzer/symbols/names.h"
#include "analyzer/trace/result_names.h"

namespace cudatrace {
namespace {

constexpr size_t kKernelNameLimit = 200;

std::string enumerator_text(const Trace& trace, std::string_view type, uint64_t value) {
  const std::string_view name = trace.enumerator(type, value);
  return name.empty() ? std::to_string(static_cast<int64_t>(value)) : std::string(name);
}

std::string address_text(uint64_t word) { return word == 0 ? "NULL" : fmt::format("{:#x}", word); }

bool is_string(const Argument& argument) { return argument.column.form == Function::kString && argument.value != 0; }

// Words that repeat every `stride`: a key, then its value.
std::string options_text(const Trace& trace, Words words, size_t stride, std::string_view key_type) {
  constexpr uint64_t kLowestAddress = uint64_t{1} << 32;
  std::vector<std::string> options;
  for (size_t i = 0; i + 1 < words.size(); i += stride) {
    const uint64_t value = words[i + 1];
    options.push_back(fmt::format("{}={}", enumerator_text(trace, key_type, words[i]),
                                  value < kLowestAddress ? std::to_string(value) : address_text(value)));
  }
  return "[" + joined(options, ", ") + "]";
}

}  // namespace

std::string value_text(const Trace& trace, const Column& column, uint64_t word) {
  switch (column.form) {
    case Function::kSigned:
      return std::to_string(static_cast<int64_t>(word));
    case Function::kPointer:
    case Function::kHandle:
    case Function::kString:
      return address_text(word);
    case Function::kEnum:
      return enumerator_text(trace, column.type, word);
    case Function::kFloat:
      return fmt::format("{}", std::bit_cast<float>(static_cast<uint32_t>(word)));
    case Function::kDouble:
      return fmt::format("{}", std::bit_cast<double>(word));
    default:
      return std::to_string(word);
  }
}

std::vector<Argument> read_columns(const Trace& trace, const Call& call) {
  std::vector<Argument> arguments;
  const Words words = call.items.words();
  for (size_t i = 0; i < std::min(words.size(), call.info->columns.size()); ++i) {
    const Column& column = call.info->columns[i];
    if (column.is_output && !call.succeeded()) continue;
    arguments.push_back({std::string(column.name), column, words[i], value_text(trace, column, words[i]), i});
    if (const auto string = is_string(arguments.back()) ? call.string_arg(column.name) : std::nullopt)
      arguments.back().text = *string;
  }
  return arguments;
}

std::vector<Argument> decode_arguments(const Trace& trace, const Call& call) {
  std::vector<Argument> all = read_columns(trace, call);
  constexpr Column kList{.form = Function::kPointer};
  if (const Kernel* kernel = find_id(trace.kernels, call.kernel); kernel != nullptr && !kernel->name.empty())
    all.push_back({"kernel_name",
                   {.form = Function::kString},
                   call.kernel,
                   short_name(demangle(kernel->name), kKernelNameLimit)});
  if (call.image != 0) all.push_back({"image_id", {}, call.image, std::to_string(call.image)});
  if (const Words options = call.items.words(ItemType::jit_options); !options.empty())
    all.push_back({"jit_options", kList, 0, options_text(trace, options, 2, "CUjit_option")});
  if (const Words attributes = call.items.words(ItemType::launch_attributes); !attributes.empty()) {
    const std::string_view type = call.is_driver() ? "CUlaunchAttributeID" : "cudaLaunchAttributeID";
    all.push_back({"launch_attributes", kList, 0, options_text(trace, attributes, 3, type)});
  }
  if (const Words buffer = call.items.words(ItemType::argument_buffer); !buffer.empty())
    all.push_back({"argument_buffer_size", {}, buffer[0], std::to_string(buffer[0])});
  return all;
}

std::string_view result_name(const Trace& trace, const Call& call) {
  if (!call.returned().is_cuda()) return result_name(call.returned());
  const std::string_view own =
      trace.enumerator(call.is_driver() ? "CUresult" : "cudaError_t", static_cast<uint64_t>(call.result));
  return own.empty() ? result_name(call.returned()) : own;
}

std::string call_line(const Trace& trace, const Call& call) {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  for (const Argument& argument : decode_arguments(trace, call)) {
    (argument.column.is_output ? outputs : inputs)
        .push_back(fmt::format("{0}={2}{1}{2}", argument.name, argument.text, is_string(argument) ? "\"" : ""));
  }
  std::string line =
      fmt::format("{}({}) = {}", call.name().empty() ? "?" : call.name(), joined(inputs, ", "), call.result);
  if (const std::string_view name = result_name(trace, call); !call.succeeded() && !name.empty())
    line += fmt::format(" {}", name);
  if (!outputs.empty()) line += " {" + joined(outputs, ", ") + "}";
  if (call.has(Call::kCaptured)) line += " (captured)";
  return line;
}

}  // namespace cudatrace
