#include "analyzer/symbols/names.h"

#include <algorithm>
#include <stdexcept>

#include "analyzer/support/text.h"

// From libstdc++, which declares it in no header; cmake/Demangler.cmake links it.
int stream_demangled(const char* mangled, void (*append)(const char*, size_t, void*),
                     void* text) asm("__gcclibcxx_demangle_callback");

namespace cudatrace {
namespace {

// Back-references let 300 mangled bytes stand for gigabytes.
constexpr size_t kDemangledLimit = size_t{256} << 10;

constexpr size_t kNowhere = std::string_view::npos;

// The length of "operator<<" or its like at the start of the text, whose signs are no brackets.
size_t operator_length(std::string_view text) {
  constexpr std::string_view kKeyword = "operator";
  if (!text.starts_with(kKeyword)) return 0;
  for (const std::string_view sign : {"<=>", "<<", ">>", "->", "()", "<", ">"}) {
    if (text.substr(kKeyword.size()).starts_with(sign)) return kKeyword.size() + sign.size();
  }
  return 0;
}

// For each character, how many brackets enclose it. A bracket counts as outside its own pair.
std::vector<int> bracket_depths(std::string_view text, std::string_view openers = "<([{",
                                std::string_view closers = ">)]}") {
  std::vector<int> depths;
  int depth = 0;
  while (depths.size() < text.size()) {
    const std::string_view rest = text.substr(depths.size());
    if (const size_t length = operator_length(rest)) {
      depths.insert(depths.end(), length, depth);
      continue;
    }
    if (closers.find(rest[0]) != kNowhere && depth > 0) --depth;
    depths.push_back(depth);
    if (openers.find(rest[0]) != kNowhere) ++depth;
  }
  return depths;
}

struct Signature {
  std::string_view name;                       // with its scope and template arguments
  std::optional<std::string_view> parameters;  // without their parentheses
};

std::string_view without_return_type(std::string_view head) {
  if (!head.ends_with('>')) return head;  // only a template's name holds one
  const std::vector<int> depths = bracket_depths(head);
  size_t start = 0;
  for (size_t i = 0; i < head.size() && !head.substr(i).starts_with("operator"); ++i) {
    if (depths[i] == 0 && head[i] == ' ' && !head.substr(i).starts_with(" const::")) start = i + 1;
  }
  return head.substr(start);
}

Signature parse_signature(std::string_view text) {
  std::string_view call = text;
  if (call.ends_with(" const")) call.remove_suffix(std::string_view(" const").size());
  if (!call.ends_with(')') || call.ends_with("operator()")) return {text, std::nullopt};
  const std::vector<int> depths = bracket_depths(call, "(", ")");
  for (size_t i = call.size() - 1; i-- > 1;) {
    if (depths[i] == 0 && call[i] == '(') {
      return {without_return_type(call.substr(0, i)), call.substr(i + 1, call.size() - i - 2)};
    }
  }
  return {text, std::nullopt};
}

// With "..." for whatever lies inside more than `kept` angle brackets.
std::string folded_templates(std::string_view text, int kept) {
  const std::vector<int> depths = bracket_depths(text, "<", ">");
  std::string out;
  for (size_t i = 0; i < text.size(); ++i) {
    if (depths[i] <= kept) {
      out += text[i];
    } else if (depths[i - 1] <= kept) {
      out += "...";
    }
  }
  return out;
}

std::string without_all(std::string text, std::string_view part) {
  for (size_t at = text.find(part); at != kNowhere; at = text.find(part, at)) text.erase(at, part.size());
  return text;
}

std::string_view without_qualifiers(std::string_view type) {
  for (size_t before = 0; before != type.size();) {
    before = type.size();
    for (const std::string_view word : {" const", " volatile", " restrict", " __restrict"}) {
      if (type.ends_with(word)) type.remove_suffix(word.size());
    }
  }
  return type;
}

struct TypeAlignment {
  std::string_view type;
  uint32_t bytes;
};

// clang-format off
constexpr TypeAlignment kScalarAlignments[] = {
    {"bool", 1}, {"char", 1}, {"signed char", 1}, {"unsigned char", 1}, {"short", 2}, {"unsigned short", 2},
    {"int", 4}, {"unsigned int", 4}, {"long", 8}, {"unsigned long", 8}, {"long long", 8}, {"unsigned long long", 8},
    {"__int128", 16}, {"unsigned __int128", 16}, {"float", 4}, {"double", 8},
    {"__half", 2}, {"__half2", 4}, {"__nv_bfloat16", 2}, {"__nv_bfloat162", 4}, {"dim3", 4},
};
constexpr TypeAlignment kVectorElements[] = {
    {"char", 1}, {"uchar", 1}, {"short", 2}, {"ushort", 2}, {"int", 4}, {"uint", 4}, {"float", 4},
    {"long", 8}, {"ulong", 8}, {"longlong", 8}, {"ulonglong", 8}, {"double", 8},
};
// clang-format on

uint32_t alignment_of_type(std::string_view type) {
  if (type.ends_with('*')) return sizeof(uint64_t);
  for (const auto& [scalar, bytes] : kScalarAlignments) {
    if (type == scalar) return bytes;
  }
  for (const auto& [element, bytes] : kVectorElements) {
    if (!type.starts_with(element)) continue;
    const std::string_view lanes = type.substr(element.size());
    if (lanes == "1" || lanes == "3") return bytes;
    if (lanes == "2") return 2 * bytes;
    if (lanes == "4" || lanes == "4_16a") return std::min(4 * bytes, 16U);
    if (lanes == "4_32a") return 32;
  }
  return 0;
}

KernelParameter describe_parameter(std::string_view type) {
  KernelParameter parameter{.type = std::string(type)};
  type = without_qualifiers(type);
  const size_t array = type.ends_with(']') ? type.rfind(" (*) [") : kNowhere;
  parameter.pointer = array != kNowhere || (type.ends_with('*') && !type.ends_with("::*"));
  if (parameter.pointer) {
    parameter.alignment = alignment_of_type(without_qualifiers(type.substr(0, std::min(array, type.size() - 1))));
  }
  return parameter;
}

}  // namespace

std::string demangle(std::string_view name) {
  std::string mangled(name);
  if (!name.starts_with("_Z")) return mangled;  // or "f" would become "float"
  const auto append = [](const char* piece, size_t size, void* text) {
    if (static_cast<std::string*>(text)->append(piece, size).size() > kDemangledLimit) throw std::length_error("name");
  };
  try {
    std::string plain;
    return stream_demangled(mangled.c_str(), append, &plain) == 0 ? plain : mangled;
  } catch (const std::length_error&) {
    return mangled;  // the demangler holds only stack memory, so leaving it midway is safe
  }
}

std::string bare_name(std::string_view demangled) {
  return without_all(folded_templates(parse_signature(demangled).name, 0), "<...>");
}

std::string short_name(std::string_view demangled, size_t limit) {
  const std::string plain = without_all(without_all(std::string(demangled), "(anonymous namespace)::"), "__cxx11::");
  const auto [name, parameters] = parse_signature(plain);
  std::string whole = std::string(name) + (parameters ? "(" + std::string(*parameters) + ")" : "");
  const std::string unlisted = std::string(name) + (parameters ? "(...)" : "");
  if (whole.size() <= limit) return whole;
  // A kernel's first template arguments tell more than its parameters do.
  for (const int kept : {2, 1, 0}) {
    for (const std::string& form : {whole, unlisted}) {
      if (std::string folded = folded_templates(form, kept); folded.size() <= limit) return folded;
    }
  }
  return shortened(folded_templates(name, 0), limit);
}

std::optional<std::vector<KernelParameter>> kernel_parameters(std::string_view mangled) {
  const std::string plain = demangle(mangled);
  const std::optional<std::string_view> list = parse_signature(plain).parameters;
  if (plain == mangled || !list) return std::nullopt;

  std::vector<KernelParameter> parameters;
  const std::vector<int> depths = bracket_depths(*list);
  for (size_t start = 0, i = 0; i <= list->size(); ++i) {
    if (i < list->size() && (depths[i] != 0 || (*list)[i] != ',')) continue;
    // An empty parameter pack leaves an empty place.
    const std::string_view type = trimmed(list->substr(start, i - start));
    if (!type.empty()) parameters.push_back(describe_parameter(type));
    start = i + 1;
  }
  return parameters;
}

}  // namespace cudatrace
