#include "analyzer/bundle/secrets.h"

#include <algorithm>
#include <string>

#include "analyzer/support/characters.h"
#include "analyzer/support/text.h"

namespace cudatrace {
namespace {

constexpr std::string_view kTokenPrefixes[] = {
    "hf_",   "ghp_",  "gho_",      "ghs_", "ghu_", "ghr_", "github_pat_", "glpat-", "sk-",    "sk_live_", "xoxb-",
    "xoxp-", "xapp-", "wandb_v1_", "AKIA", "ASIA", "AIza", "ya29.",       "eyJ",    "nvapi-", "pypi-",    "npm_"};
constexpr size_t kShortestTokenTail = 16;
constexpr size_t kLongestCredentials = 1024;

// These are whole words, so that --max-tokens and --tokenizer are left alone.
constexpr std::string_view kSecretWords[] = {"key",       "keys",          "pass",       "pwd",         "pw",   "pat",
                                             "auth",      "authorization", "bearer",     "jwt",         "otp",  "sig",
                                             "signature", "cookie",        "credential", "credentials", "creds"};
constexpr std::string_view kSecretEndings[] = {"token", "apikey", "accesskey", "privatekey"};
constexpr std::string_view kSecretParts[] = {"secret", "password", "passwd", "passphrase"};

bool is_token_character(char c) { return is_word_character(c) || c == '-' || c == '.'; }

// A token's random part is not a file name: hf_quantized_checkpoints has no capital and no digit.
std::string_view token_at_start(std::string_view text) {
  for (const std::string_view prefix : kTokenPrefixes) {
    if (text.front() != prefix.front() || !text.starts_with(prefix)) continue;
    const std::string_view token = leading(text, is_token_character);
    size_t run = 0;
    for (const char c : token.substr(prefix.size())) {
      run = is_alphanumeric(c) ? run + 1 : 0;
      if (run >= kShortestTokenTail) return token;
    }
    const bool is_random = std::ranges::any_of(token, is_digit) && std::ranges::count_if(token, is_capital) > 2;
    if (token.size() >= prefix.size() + kShortestTokenTail && is_random) return token;
  }
  return {};
}

// A password may itself hold an @, so the last one counts.
std::string_view credentials_at_start(std::string_view text) {
  const std::string_view authority = leading(text.substr(0, kLongestCredentials), [](char c) {
    return c > ' ' && !contains("/\"'", {&c, 1});
  });
  const size_t at = authority.rfind('@');
  return at == std::string_view::npos ? std::string_view() : authority.substr(0, at);
}

// Only its port tells an address from a version. NCCL writes a peer, by address or by name, as 10.1.2.3<29500>.
std::string_view address_at_start(std::string_view text) {
  constexpr size_t kLongestHost = 255;
  const std::string_view peer =
      leading(text.substr(0, kLongestHost), [](char c) { return is_token_character(c) || c == ':' || c == '%'; });
  const std::string_view number =
      text.substr(peer.size()).starts_with('<') ? leading(text.substr(peer.size() + 1), is_digit) : "";
  // A template's argument follows a name that has no dot or hyphen.
  const bool is_nccls = number.size() >= 4 && text.substr(peer.size() + 1 + number.size()).starts_with('>') &&
                        peer.find_first_of(".-%") != std::string_view::npos;
  const std::string_view address = leading(text, [](char c) { return is_digit(c) || c == '.'; });
  const std::string_view port = text.substr(address.size(), 2);
  const bool has_port = port.size() == 2 && (port[0] == ':' || port[0] == '<') && is_digit(port[1]);
  if (address.starts_with("127.") || address == "0.0.0.0") return {};
  if (has_port && std::ranges::count(address, '.') == 3) return address;
  return is_nccls ? peer : std::string_view();
}

// In lower case, with an underscore between its words.
std::string spelled_out(std::string_view name) {
  if (name.starts_with("-D")) name.remove_prefix(2);
  std::string words;
  for (size_t i = 0; i < name.size(); ++i) {
    if (i != 0 && is_capital(name[i]) && is_small_letter(name[i - 1])) words += '_';
    words += is_letter(name[i]) ? name[i] : '_';
  }
  return lower_case(words.substr(0, words.find_last_not_of('_') + 1));
}

bool is_secret_word(std::string_view word) {
  return is_one_of(kSecretWords, word) ||
         std::ranges::any_of(kSecretEndings, [&](std::string_view ending) { return word.ends_with(ending); });
}

bool is_quote(char c) { return c == '"' || c == '\''; }

std::string_view value_at_start(std::string_view text) {
  if (text.empty()) return text;
  if (is_quote(text.front())) return text.substr(1, text.find(text.front(), 1) - 1);
  const size_t scheme =
      text.starts_with("Bearer ") || text.starts_with("Basic ") || text.starts_with("Token ") ? text.find(' ') + 1 : 0;
  return leading(text.substr(scheme), [](char c) { return c != ' ' && c != '\n' && c != '&' && !is_quote(c); });
}

// `rest` follows a name inside a longer text: =value, ": "value", or after an option a space and the value.
std::string_view value_after(std::string_view name, std::string_view rest) {
  if (!rest.empty() && is_quote(rest.front())) rest.remove_prefix(1);
  const std::string_view gap = leading(rest, [](char c) { return c == ' ' || c == '=' || c == ':'; });
  const bool assigns = gap.find_first_of("=:") != std::string_view::npos;
  rest.remove_prefix(gap.size());
  const bool follows_option = !gap.empty() && (name.starts_with('-') || name == "Bearer") && !rest.starts_with("--");
  return assigns || follows_option ? value_at_start(rest) : std::string_view();
}

}  // namespace

bool names_secret(std::string_view name) {
  const std::string words = spelled_out(name);
  return is_secret_word(std::string_view(words).substr(words.rfind('_') + 1)) ||
         std::ranges::any_of(kSecretParts, [&](std::string_view part) { return contains(words, part); });
}

Secrets secrets_by_shape(std::string_view text) {
  Secrets found;
  for (size_t at = 0; at < text.size(); ++at) {
    std::string_view secret;
    if (at >= 3 && text[at - 1] == '/' && text.substr(at - 3).starts_with("://")) {
      secret = credentials_at_start(text.substr(at));
    }
    if (secret.empty() && is_alphanumeric(text[at]) && (at == 0 || !is_token_character(text[at - 1]))) {
      secret = token_at_start(text.substr(at));
      if (secret.empty()) secret = address_at_start(text.substr(at));
    }
    if (secret.empty()) continue;
    found.push_back(secret);
    at += secret.size() - 1;
  }
  return found;
}

Secrets secrets_by_name(std::string_view previous_word, std::string_view word) {
  const bool follows_option = previous_word.starts_with('-') && std::ranges::all_of(previous_word, is_token_character);
  if (follows_option && names_secret(previous_word) && !word.empty() && !word.starts_with("--")) return {word};
  Secrets found;
  for (size_t at = 0; at < word.size();) {
    const std::string_view name = leading(word.substr(at), is_token_character);
    const std::string_view rest = word.substr(at + name.size());
    std::string_view value;
    if (!name.empty() && names_secret(name)) {
      // The shell has already split an option from what follows it, so its value may hold spaces.
      const bool is_whole_option = at == 0 && rest.starts_with('=') && (name.starts_with('-') || previous_word != "-c");
      value = is_whole_option ? rest.substr(1) : value_after(name, rest);
    }
    if (!value.empty()) found.push_back(value);
    at = value.empty() ? at + name.size() + 1 : static_cast<size_t>(value.data() - word.data()) + value.size();
  }
  return found;
}

}  // namespace cudatrace
