#include <cerrno>
#include <system_error>

#include "analyzer/causes/code/code.h"
#include "analyzer/support/text.h"

namespace cudatrace {

const Cause kImageFileMissing = add_cause({
    .id = "image-file-missing",
    .family = kCodeFamily,
    .title = "The module's file does not exist",
    .meaning = "The program asked the driver to load a file that is not there. A relative path counts from the working "
               "folder, not from the program.",
    .symptoms = "\"file not found\" (301).",
    .evidence = "The path and the working folder.",
    .remedy = "Start the program from the folder that it expects, install the missing file, or use an absolute path.",
    .codes = {"CUDA_ERROR_FILE_NOT_FOUND"},
});

std::optional<Diagnosis> image_file_missing(const FailedCode& code) {
  const ImageRecord& record = *code.image.record;
  if (record.form != format::ImageForm::missing_file) return std::nullopt;
  if (format_of(record.path) == ImageFormat::ptx) {
    Diagnosis found(kImageFileMissing, Confidence::proven, "{} was given PTX in place of the name of a file",
                    code.failure->name());
    found.fix(Audience::author, "load text from memory with cuModuleLoadData");
    return found;
  }
  constexpr size_t kPathLimit = 120;
  const bool is_absent = record.file_error == ENOENT || record.file_error == ENOTDIR;
  Diagnosis found(
      kImageFileMissing, Confidence::proven, "the kernel file {} {}", shell_quote(shortened(record.path, kPathLimit)),
      is_absent ? "does not exist" : "cannot be read: " + std::generic_category().message(record.file_error));
  const std::string_view folder =
      code.process->host_fact("working_folder").value_or(code.process->trace().process.working_folder);
  found.fact("working_folder", folder);
  if (!is_absent) {
    found.fix(Audience::user, "make it a file that this user can read");
  } else if (record.path.starts_with('/') || record.path.empty()) {
    found.fix(Audience::user, "build or install that file, or correct the setting that names it");
  } else {
    found.because("The path is relative, so it was looked for in the working folder, {}.", folder);
    found.fix(Audience::user, "start the program from the folder that holds that path, or build the file");
    found.fix(Audience::author, "use an absolute path, or embed the code in the program");
  }
  return found;
}

}  // namespace cudatrace
