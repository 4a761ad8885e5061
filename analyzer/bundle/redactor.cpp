#include "analyzer/bundle/redactor.h"

#include <pwd.h>
#include <unistd.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cstdlib>
#include <fstream>
#include <random>

#include "analyzer/bundle/byte_lists.h"
#include "analyzer/bundle/home_folders.h"
#include "analyzer/bundle/secrets.h"
#include "analyzer/model/process/idle_threads.h"
#include "analyzer/support/characters.h"
#include "analyzer/support/text.h"

namespace cudatrace {
namespace {

constexpr std::string_view kRedactedHome = "/home/user";
constexpr std::string_view kHostPrefix = "host-";
constexpr size_t kHostDigits = 8;
// A shorter one would match by chance, so it is removed only where its option marks it.
constexpr size_t kShortestSecretSought = 6;

// These name nobody, and paths that a diagnosis reads are full of them.
constexpr std::string_view kCommonNames[] = {
    "root",    "user",     "users",  "admin",   "guest",     "nobody",      "test",    "tests",  "ubuntu",
    "debian",  "centos",   "fedora", "linux",   "localhost", "localdomain", "docker",  "podman", "app",
    "bin",     "build",    "cache",  "code",    "compat",    "conda",       "cpu",     "cub",    "cuda",
    "cudart",  "data",     "debug",  "default", "dev",       "device",      "dist",    "driver", "etc",
    "gpu",     "home",     "host",   "include", "jax",       "kernel",      "lib",     "lib64",  "local",
    "main",    "master",   "mnt",    "module",  "mpi",       "nccl",        "node",    "nvcc",   "nvidia",
    "opt",     "packages", "proc",   "ptx",     "python",    "python3",     "release", "run",    "runner",
    "runtime", "server",   "share",  "site",    "src",       "stubs",       "sys",     "system", "tensorflow",
    "tmp",     "torch",    "triton", "cupy",    "usr",       "var",         "work",    "worker", "workspace",
    "x86_64",  "aarch64"};
constexpr std::string_view kSystemFolders[] = {"/tmp", "/usr", "/opt",  "/var",       "/bin",
                                               "/lib", "/dev", "/home", "/usr/local", "/usr/bin"};
constexpr std::string_view kFileExtensions[] = {"cu",  "cuh", "c",   "cc",    "cpp",    "cxx", "h",
                                                "hpp", "py",  "ptx", "cubin", "fatbin", "o",   "so"};

// One spelling for "Ada Byron", "ada.byron" and "ADA_BYRON", of the same length as each.
std::string folded(std::string_view text) {
  std::string spelling = lower_case(text);
  std::ranges::replace_if(
      spelling, [](char c) { return c == ' ' || c == '.' || c == '-'; }, '_');
  return spelling;
}

// A host's name can be guessed, so its hash needs something that the reader of a bundle lacks. A container often has no
// machine ID.
uint64_t salt_of_machine() {
  static const uint64_t salt = [] {
    for (const char* path : {"/etc/machine-id", "/proc/sys/kernel/random/boot_id"}) {
      std::string id;
      std::getline(std::ifstream(path), id);
      if (!id.empty() && id != "uninitialized") return uint64_t{XXH3_64bits(id.data(), id.size())};
    }
    std::random_device random;
    return uint64_t{random()} << 32 | random();
  }();
  return salt;
}

std::string digest_of(std::string_view text, uint64_t salt = 0) {
  const XXH128_hash_t hash = XXH3_128bits_withSeed(text.data(), text.size(), salt);
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

// Of the same shape, since CUDA_VISIBLE_DEVICES may hold only the start of one.
std::string scrambled_uuid(std::string uuid) {
  const std::string digits = digest_of(uuid);
  size_t next = 0;
  for (char& c : uuid) c = c == '-' ? c : digits[next++ % digits.size()];
  return uuid;
}

char character_at(std::string_view text, size_t at) { return at < text.size() ? text[at] : '\0'; }

bool is_inside_path(std::string_view text, size_t at) {
  constexpr size_t kReach = 256;
  const auto belongs = [](char c) { return is_file_name_character(c) || c == '/'; };
  size_t begin = at;
  while (begin > 0 && at - begin < kReach && belongs(text[begin - 1])) --begin;
  const std::string_view word = leading(text.substr(begin, 2 * kReach), belongs);
  return contains(word, "/") || (contains(word, ".") && is_one_of(kFileExtensions, word.substr(word.rfind('.') + 1)));
}

// "node1" is not in "node12", but "alice" is in "alice2".
bool runs_on(char edge, char neighbour) {
  return (is_letter(edge) && is_letter(neighbour)) || (is_digit(edge) && is_digit(neighbour));
}

// Not the /root of /opt/root, but that of -I/root.
bool starts_path(std::string_view text, size_t at) {
  return !is_file_name_character(character_at(text, at - 1)) || character_at(text, at - 2) == '-';
}

// As the "target" of PTX's ".target" is.
bool is_directive(std::string_view text, size_t at) {
  return character_at(text, at - 1) == '.' && !is_word_character(character_at(text, at - 2));
}

// It keeps /home/, so that the rest still reads as a path.
std::string crossed_out(std::string_view original) {
  std::string crossed(original);
  const size_t kept = original.starts_with("/home/") ? std::string_view("/home/").size() : 0;
  std::replace_if(
      crossed.begin() + static_cast<std::ptrdiff_t>(kept), crossed.end(), [](char c) { return c != '/'; }, 'x');
  return crossed;
}

std::string without_secrets(std::string_view text, const Secrets& secrets, bool keep_length) {
  std::string kept;
  size_t done = 0;
  for (const std::string_view secret : secrets) {
    const auto at = static_cast<size_t>(secret.data() - text.data());
    kept += text.substr(done, at - done);
    kept += keep_length ? std::string(secret.size(), 'x') : std::string(kRedactedSecret);
    done = at + secret.size();
  }
  return kept.append(text.substr(done));
}

}  // namespace

Redactor::Redactor() : salt_(salt_of_machine()) {
  if (const passwd* user = getpwuid(geteuid())) {
    learn_user(user->pw_name);
    learn_home(user->pw_dir);
  }
  if (const char* home = std::getenv("HOME")) learn_home(home);
}

void Redactor::add(std::string_view original, Reach reach, std::string replacement) {
  if (original.empty()) return;
  const std::string key = folded(original);
  literals_.try_emplace(key, Literal{reach, std::move(replacement)});
  lengths_.insert(key.size());
  first_bytes_.set(static_cast<uint8_t>(key.front()));
}

void Redactor::learn_name(std::string_view name, const std::string& replacement) {
  if (is_one_of(kCommonNames, lower_case(name)) || name == replacement) return;
  const bool is_weak =
      name.size() < 3 || std::ranges::none_of(name, [](char c) { return is_letter(c) || is_past_ascii(c); });
  add(name, is_weak ? Reach::component : name.size() == 3 ? Reach::paths : Reach::anywhere, replacement);
}

// A domain's account is written "CORP\alice" or "alice@corp.example", and elsewhere just "alice".
void Redactor::learn_user(std::string_view name) {
  learn_name(name, "user");
  name.remove_prefix(name.rfind('\\') + 1);
  learn_name(name.substr(0, name.find('@')), "user");
}

// Under WSL the program often lies in a Windows home, which has another name than the Linux one.
void Redactor::learn_owner_of(std::string_view path) {
  for (; !path.empty(); path.remove_prefix(1)) {
    if (const std::string_view home = home_folder_at_start(path, true); !home.empty()) learn_user(base_name(home));
  }
}

void Redactor::learn_home(std::string_view home) {
  while (home.ends_with('/')) home.remove_suffix(1);
  if (!home.starts_with('/') || is_one_of(kSystemFolders, home)) return;
  add(home, Reach::home, std::string(kRedactedHome));
  learn_user(base_name(home));
}

void Redactor::learn_host(std::string_view name) {
  const std::string pseudonym = host(name);
  learn_name(name, pseudonym);
  learn_name(name.substr(0, name.find('.')), pseudonym);
}

void Redactor::learn_uuid(std::string_view uuid) {
  if (uuid.starts_with("GPU-") || uuid.starts_with("MIG-")) uuid.remove_prefix(4);
  constexpr size_t kDigits = 32;
  if (uuid.size() < kDigits) return;
  const std::string lower = lower_case(uuid);
  add(uuid, Reach::anywhere, uuids_[lower] = scrambled_uuid(lower));
}

void Redactor::learn_secrets(const std::vector<std::string_view>& words) {
  std::string_view previous;
  for (const std::string_view word : words) {
    for (const std::string_view secret : secrets_by_name(std::exchange(previous, word), word)) {
      const bool is_distinct =
          secret.size() >= kShortestSecretSought && !secret.starts_with('/') && !is_one_of(kCommonNames, secret);
      if (is_distinct) add(secret, Reach::secret, std::string(kRedactedSecret));
    }
  }
}

void Redactor::learn_arguments(const std::vector<std::string_view>& words) {
  learn_secrets(words);
  const std::vector<std::string> command(words.begin(), words.end());
  for (const std::string_view doubtful : doubtful_parts(command, ArgumentsOf::command)) {
    if (doubtful.size() >= kShortestSecretSought && !doubtful.starts_with('/')) {
      add(doubtful, Reach::argument, std::string(kRedactedSecret));
    }
  }
}

void Redactor::learn(const Trace& trace) {
  learn_user(trace.process.user);
  learn_home(trace.process.home);
  learn_owner_of(trace.process.working_folder);
  learn_owner_of(trace.process.executable);
  learn_host(trace.process.host);
  for (const HostFact& fact : trace.host_facts) {
    if (fact.name == "pod") learn_host(fact.value);
  }
  for (const auto& [ordinal, device] : trace.devices) learn_uuid(device.uuid);
  for (const GpuHealth& gpu : trace.gpu_health) learn_uuid(gpu.uuid);
  learn_arguments(trace.process.arguments);
  for (const Compilation& compilation : trace.compilations) learn_secrets(compilation.options);
  for (const Environment& environment : trace.environments) learn_secrets(environment.variables);
  for (const auto& [type, record] : trace.other_records) {
    for (const std::string_view name : record.items.texts(ItemType::host)) learn_host(name);
    for (const std::string_view name : record.items.texts(ItemType::user)) learn_user(name);
    for (const std::string_view uuid : record.items.texts(ItemType::identity)) learn_uuid(uuid);
    learn_arguments(record.items.texts(ItemType::argument));
    learn_secrets(record.items.texts(ItemType::variable));
  }
  for (const auto& [id, kernel] : trace.kernels) identifiers_.emplace(kernel.name);
  for (const Call& call : trace.calls) {
    if (const auto name = call.failed() ? call.string_arg("name") : std::nullopt) identifiers_.emplace(*name);
  }
}

std::vector<std::string> Redactor::wordlike_names() const {
  std::vector<std::string> names;
  for (const auto& [spelling, literal] : literals_) {
    if (literal.reach != Reach::secret && literal.reach != Reach::argument &&
        std::ranges::all_of(spelling, is_letter)) {
      names.push_back(spelling);
    }
  }
  return names;
}

void Redactor::set_scope(const std::string& name, NameScope scope) { literals_.at(name).scope = scope; }

bool Redactor::applies(const Literal& literal, std::string_view text, size_t at, size_t size, TextKind kind) const {
  const std::string_view found = text.substr(at, size);
  const char before = character_at(text, at - 1);
  const char after = character_at(text, at + size);
  const bool in_path = kind == TextKind::path || is_inside_path(text, at);
  const bool stands_apart = !runs_on(found.front(), before) && !runs_on(found.back(), after);
  const bool is_free_word = kind != TextKind::identifier && !is_word_character(before) && !is_word_character(after) &&
                            !is_directive(text, at) && !identifiers_.contains(found);
  if (literal.scope == NameScope::nowhere_else || (literal.scope == NameScope::paths && !in_path)) return false;
  switch (literal.reach) {
    case Reach::home:
      return !is_word_character(after) && after != '-' && (found.rfind('/') != 0 || starts_path(text, at));
    case Reach::component:
      return (before == '/' && after == '/') || (after == '@' && !is_file_name_character(before));
    case Reach::paths:
      return in_path ? stands_apart && before != '.' : kind == TextKind::message && is_free_word;
    case Reach::anywhere:
      return in_path ? stands_apart : is_free_word;
    case Reach::secret:
      return in_path || is_free_word || kind == TextKind::message;
    case Reach::argument:
      return kind == TextKind::message && is_free_word;
  }
  return false;
}

std::optional<Redactor::Match> Redactor::literal_at(std::string_view text, std::string_view folded_text, size_t at,
                                                    TextKind kind) const {
  if (!first_bytes_[static_cast<uint8_t>(folded_text[at])]) return std::nullopt;
  for (const size_t size : lengths_) {
    const auto known = size <= text.size() - at ? literals_.find(folded_text.substr(at, size)) : literals_.end();
    if (known != literals_.end() && applies(known->second, text, at, size, kind)) {
      return Match{size, known->second.replacement};
    }
  }
  return std::nullopt;
}

// The start of a known UUID becomes the start of its pseudonym, and the start of no other.
std::optional<Redactor::Match> Redactor::uuid_at(std::string_view text, size_t at) const {
  constexpr size_t kPrefix = 4;
  constexpr size_t kShortestUnknown = 8;  // "GPU-1" is more likely a number
  if (at < kPrefix || text[at - 1] != '-') return std::nullopt;
  if (const std::string_view prefix = text.substr(at - kPrefix, kPrefix); prefix != "GPU-" && prefix != "MIG-") {
    return std::nullopt;
  }
  const auto is_hex = [](char c) { return contains("0123456789abcdefABCDEF-", {&c, 1}); };
  const std::string digits = lower_case(leading(text.substr(at), is_hex));
  if (digits.empty() || is_letter(character_at(text, at + digits.size()))) return std::nullopt;
  if (const auto known = uuids_.lower_bound(digits); known != uuids_.end() && known->first.starts_with(digits)) {
    return Match{digits.size(), known->second.substr(0, digits.size()), true};
  }
  if (digits.size() < kShortestUnknown) return std::nullopt;
  return Match{digits.size(), scrambled_uuid(digits), true};
}

std::string Redactor::rewrite(std::string_view text, TextKind kind, bool keep_length) const {
  const std::string folded_text = folded(text);
  std::string out;
  out.reserve(text.size());
  for (size_t at = 0; at < text.size();) {
    std::optional<Match> match = uuid_at(text, at);
    if (!match) match = literal_at(text, folded_text, at, kind);
    // The user's own home may be the start of another's, as /Users/Ada is of "/Users/Ada Byron".
    if (const size_t size = home_folder_at_start(text.substr(at), kind == TextKind::path).size();
        size > (match ? match->size : 0)) {
      match = Match{size, std::string(kRedactedHome)};
    }
    if (!match) {
      out += text[at++];
      continue;
    }
    out += keep_length && !match->keeps_length ? crossed_out(text.substr(at, match->size)) : match->replacement;
    at += match->size;
  }
  if (kind == TextKind::identifier && !contains(out, "/")) return out;
  if (kind == TextKind::prose) {
    clean_byte_lists(out, [this](Bytes bytes) { return rewrite(bytes, TextKind::message, true); });
  }
  if (kind == TextKind::message) out = without_secrets(out, secrets_by_name("-c", out), keep_length);
  return without_secrets(out, secrets_by_shape(out), keep_length);
}

std::string Redactor::text(std::string_view original, TextKind kind) const { return rewrite(original, kind, false); }

std::string Redactor::same_length(Bytes original, TextKind kind) const { return rewrite(original, kind, true); }

// Names go first, since a path is harmless only once it has lost a name with a space in it.
std::vector<std::string> Redactor::arguments(std::vector<std::string> words, ArgumentsOf kind) const {
  for (std::string& word : words) word = text(word, TextKind::path);
  return harmless_arguments(words, kind);
}

std::string Redactor::value(std::string_view original) const {
  return text(without_secrets(original, secrets_by_name("", original), false), TextKind::path);
}

std::string Redactor::host(std::string_view name) const {
  const bool is_pseudonym = name.starts_with(kHostPrefix) && name.size() == kHostPrefix.size() + kHostDigits &&
                            name.find_first_not_of("0123456789abcdef", kHostPrefix.size()) == std::string_view::npos;
  if (is_pseudonym || name.empty()) return std::string(name);
  return std::string(kHostPrefix) + digest_of(name, salt_).substr(0, kHostDigits);
}

std::string Redactor::identity(std::string_view original) {
  constexpr size_t kDigits = 16;
  return original.empty() ? "" : digest_of(original).substr(0, kDigits);
}

// A program may name a thread after anything, such as the request that it serves.
std::string Redactor::thread_name(std::string_view name) {
  constexpr std::string_view kStarts[] = {"cuda-EvtHandlr", "cuda0",          "NCCL ",   "pt_autograd_",
                                          "pt_nccl_",       "pt_main_thread", "pt_data_"};
  const bool is_known = is_java_housekeeper(name) || name == "python" || name == "python3" ||
                        std::ranges::any_of(kStarts, [&](std::string_view start) { return name.starts_with(start); });
  return std::string(is_known ? name : kRedactedSecret);
}

}  // namespace cudatrace
