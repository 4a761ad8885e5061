#include "analyzer/extract/recorded_files.h"

#include <fmt/core.h>

#include <cctype>

#include "analyzer/image/image.h"
#include "analyzer/support/text.h"

namespace cudatrace {
namespace {

using FileVisitor = std::function<void(const std::string&, Bytes)>;

constexpr size_t kFileNameLimit = 80;
constexpr uint64_t kMaxUnpackedPerTrace = uint64_t{4} << 30;

// Always follows a prefix of ours, so it cannot be "..", a hidden file or an option.
std::string safe_file_name(std::string_view path) {
  const std::string_view file = base_name(path);
  std::string name(file.substr(file.size() - std::min(file.size(), kFileNameLimit)));
  const auto is_unsafe = [](unsigned char c) { return std::isalnum(c) == 0 && c != '.' && c != '-'; };
  std::ranges::replace_if(name, is_unsafe, '_');
  return name;
}

std::string entry_file_name(const Code& code) {
  if (code.kind == CodeKind::ptx) return compute_name(code.arch) + ".ptx";
  return sm_name(code.arch) + ".cubin";
}

// A fatbin that will not unpack is often the very fault, so that is a warning. A file that cannot be written is not.
class FileExtractor {
 public:
  explicit FileExtractor(const FileVisitor& visit) : visit_(&visit) {}

  void add(const std::string& name, Bytes bytes) const {
    if (!bytes.empty()) (*visit_)(name, bytes);
  }

  void add_image(const ImageRecord& image) {
    const std::string stem = fmt::format("image-{}", image.id);
    const ImageFormat format = format_of(image.device_code);
    if (format == ImageFormat::fatbin) {
      add(stem + ".fatbin", image.device_code);
      add_entries(stem, image.device_code);
    } else if (format == ImageFormat::ptx) {
      add(stem + ".ptx", c_string_at(image.device_code, 0));
    } else {
      add(stem + (format == ImageFormat::cubin ? ".cubin" : ".bin"), image.device_code);
    }
    add(stem + ".excerpt.txt", image.excerpt);
  }

  std::vector<std::string> warnings;

 private:
  template <class Read>
  auto or_warning(const std::string& name, Read read) -> decltype(read()) {
    try {
      return read();
    } catch (const InputError& error) {
      warnings.push_back(fmt::format("{} was not unpacked: {}", name, error.what()));
      return {};
    }
  }

  void add_entries(const std::string& stem, Bytes fatbin) {
    size_t number = 0;
    for (const FatbinEntry& entry : or_warning(stem, [&] { return read_fatbin(fatbin); }).entries) {
      const std::string name = fmt::format("{}.{}.{}", stem, ++number, entry_file_name(entry.code));
      if (!is_readable(entry)) continue;
      const std::string bytes = or_warning(name, [&] { return unpack(entry); });
      unpacked_ += bytes.size();
      if (unpacked_ > kMaxUnpackedPerTrace) {
        throw InputError("the trace's code unpacks to over the limit of {}", readable_size(kMaxUnpackedPerTrace));
      }
      add(name, bytes);
    }
  }

  const FileVisitor* visit_;
  uint64_t unpacked_ = 0;
};

void extract_logs(const Trace& trace, const FileExtractor& files) {
  size_t number = 0;
  for (const JitLog& log : trace.jit_logs) {
    const std::string about = log.image != 0 ? fmt::format("image-{}", log.image) : "link";
    files.add(fmt::format("jit-{}.{}.log", ++number, about), std::string(log.errors).append(log.information));
  }
  std::string driver_log;
  for (const DriverLog& line : trace.driver_logs) driver_log += fmt::format("{}\n", trimmed(line.text));
  files.add("driver.log", driver_log);
}

void extract_compilations(const Trace& trace, const FileExtractor& files) {
  size_t number = 0;
  for (const Compilation& compilation : trace.compilations) {
    const std::string stem = fmt::format("compilation-{}", ++number);
    files.add(stem + ".log", compilation.log);
    size_t input_number = 0;
    for (const Compilation::Input& input : compilation.inputs) {
      files.add(fmt::format("{}.{}.{}", stem, ++input_number, safe_file_name(input.path)), input.source);
    }
  }
}

}  // namespace

std::vector<std::string> visit_recorded_files(const Trace& trace, const FileVisitor& visit) {
  FileExtractor files(visit);
  uint64_t not_copied = 0;
  for (const auto& [id, image] : trace.images) {
    files.add_image(image);
    not_copied += image.device_code.empty() && format::binary_of(image.location) != 0 ? 1 : 0;
  }
  extract_logs(trace, files);
  extract_compilations(trace, files);
  if (not_copied != 0) {
    files.warnings.push_back(
        fmt::format("{} in the program's own binaries and not in the trace; `cudatrace inspect` reads those",
                    counted(not_copied, "image is", "images are")));
  }
  return std::move(files.warnings);
}

}  // namespace cudatrace
