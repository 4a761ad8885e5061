#include "analyzer/causes/code/code.h"

#include <set>

#include "analyzer/causes/phrases.h"
#include "analyzer/image/image.h"
#include "analyzer/model/host/libraries.h"
#include "analyzer/support/text.h"
#include "analyzer/symbols/names.h"

namespace cudatrace {

// Bytes that are no image come first, since they say nothing about architectures. An image that does not fit comes
// next, since it never reaches the JIT.
CUDATRACE_RULES(kImageRules, Rule<FailedCode>, image_file_missing, image_not_device_code, image_truncated,
                linked_for_another_gpu, no_entry_runs, missing_from_link, name_not_in_image, ptx_refused, never_linked);

namespace {

constexpr size_t kEntriesShown = 14;
constexpr size_t kEntriesInDetails = 256;

std::vector<std::vector<std::string>> entry_rows(const FailedCode& code) {
  std::set<std::tuple<CodeKind, Arch, Version>> seen;
  std::vector<Code> codes = codes_of(code.image.entries);
  std::ranges::sort(codes);
  std::vector<std::vector<std::string>> rows;
  for (const Code& entry : codes) {
    if (!seen.emplace(entry.kind, entry.arch, entry.ptx_version).second) continue;
    rows.push_back({to_string(entry), fit_of(entry, code.platform).why});
  }
  if (rows.size() > kEntriesShown) {
    const size_t hidden = rows.size() - kEntriesShown + 1;
    rows.erase(rows.begin() + 1, rows.begin() + 1 + static_cast<std::ptrdiff_t>(hidden));
    rows.insert(rows.begin() + 1, {"...", fmt::format("{} more", hidden)});
  }
  return rows;
}

}  // namespace

Diagnosis about_code(Diagnosis found, const FailedCode& code) {
  const ImageRecord& record = *code.image.record;
  if (code.owner != nullptr) found.owner = binary_path(*code.owner);
  if (!record.path.empty()) found.fact("image_path", record.path);
  if (!record.path.empty() || (code.owner != nullptr && record.form == format::ImageForm::fatbin)) {
    found.subject = code.name;
  }
  if (!code.kernel.empty()) found.fact("kernel", code.kernel);
  if (code.platform.sm != 0) found.fact("gpu_sm", code.platform.sm);
  for (const FatbinEntry& entry : code.image.entries) {
    const Fit fit = fit_of(entry.code, code.platform);
    if (code.platform.sm == 0 || found.details.images.size() == kEntriesInDetails) break;
    found.details.images.push_back({code.name, to_string(entry.code), fit.runs == Runs::yes, fit.why});
  }
  return found;
}

void show_entries(Diagnosis& found, const FailedCode& code) {
  const Version toolkit = code.image.toolkit();
  const std::string built = toolkit.known() ? fmt::format(", built with CUDA {},", to_string(toolkit)) : "";
  // CUB asks about an empty kernel of its own before it launches the real one.
  const bool is_worth_naming = !code.kernel.empty() && !contains(code.kernel, "::EmptyKernel<");
  const std::string purpose = is_worth_naming ? " for the kernel " + short_name(code.kernel) : "";

  const bool is_fatbin = code.image.format == ImageFormat::fatbin;
  found.because("{}{} {}:", opening_sentence(code.name), built, is_fatbin ? "holds" + purpose : "is").rows =
      entry_rows(code);
  if (toolkit.known()) found.fact("toolkit", to_string(toolkit));
}

std::string extract_command(const Process& process) {
  return fmt::format("cudatrace extract {} -o device-code", shell_quote(process.trace().name));
}

bool blames_the_bytes(const FailedCode& code) {
  return code.has_result({result::kInvalidValue, result::kInvalidImage, result::kNoBinaryForGpu, result::kInvalidPtx,
                          result::kInvalidSource, result::kUnknown});
}

std::optional<Diagnosis> image_at_fault(const Failure& failure) {
  const std::optional<FailedCode> code = failed_code_of(failure);
  std::optional<Diagnosis> found = code ? first_answer(kImageRules, *code) : std::nullopt;
  return found ? std::optional(about_code(std::move(*found), *code)) : std::nullopt;
}

std::vector<std::string> ruled_out_for_code(const Failure& failure) {
  const std::optional<FailedCode> code = failed_code_of(failure);
  const FatbinEntry* entry = code ? code->image.chosen_entry(code->platform) : nullptr;
  if (!code || entry == nullptr) return {};
  return {fmt::format("the wrong architecture: {} has {}, which suits this GPU and driver", code->name,
                      to_string(entry->code))};
}

}  // namespace cudatrace
