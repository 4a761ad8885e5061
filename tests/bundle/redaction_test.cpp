#include "analyzer/bundle/redacted_image.h"
#include "analyzer/bundle/redactor.h"
#include "analyzer/image/image.h"
#include "shim/format/ending.h"
#include "tests/bundle/stories.h"

namespace cudatrace {
namespace {

constexpr std::string_view kUuid = "GPU-8932f937-d72c-4106-c12f-20bd9faed9f6";

struct Someone {
  std::string user = "alice";
  std::string host = "turing7.lab.example.org";
  std::string home = "/nfs/people/alice";
  std::vector<std::string> command = {"./app"};
};

// A later Process record replaces the story's own.
void identify(Story& story, const Someone& someone) {
  TraceWriter& writer = story.writer.record(story.process);
  writer.item(ItemType::host, someone.host).item(ItemType::user, someone.user);
  writer.item(ItemType::identity, "mpi-prterun-" + someone.host).item(ItemType::identity, "0b00-7e57");
  writer.item(ItemType::path, someone.home + "/app")
      .item(ItemType::path, someone.home)
      .item(ItemType::path, someone.home);
  for (const std::string& word : someone.command) writer.item(ItemType::argument, word);
  writer.record(format::GpuHealth{}).item(ItemType::name, "NVIDIA H100").item(ItemType::identity, kUuid);
}

Redactor redactor_for(const Someone& someone) {
  Story story;
  identify(story.start(), someone);
  story.kernel("saxpy");
  Redactor redactor;
  redactor.learn(Trace("trace", story.bytes()));
  return redactor;
}

TEST(Redaction, RemovesNamesFromPaths) {
  const Redactor redactor = redactor_for({});
  const std::string host = redactor.host("turing7.lab.example.org");
  const std::pair<std::string, std::string> paths[] = {
      {"/nfs/people/alice/lib/libsim.so", "/home/user/lib/libsim.so"},
      {"-I/nfs/people/alice", "-I/home/user"},
      {"/tmp/torchinductor_alice/ab.py", "/tmp/torchinductor_user/ab.py"},
      {"/home/builder/src/k.cu:/Users/bob/x", "/home/user/src/k.cu:/home/user/x"},
      {"/scratch/turing7/out", "/scratch/" + host + "/out"},
      {"/scratch/turing7_lab_example_org/out", "/scratch/" + host + "/out"},
      {"alice@turing7.lab.example.org:29500", "user@" + host + ":29500"},
      {"/opt/malice/turing71", "/opt/malice/turing71"},
      {"/tmp/ALICE/Turing7", "/tmp/user/" + host},
      {"/mnt/c/Users/Ada van Byron/k.cu", "/mnt/c/home/user/k.cu"},
      {"/Users/Ada Byron", "/home/user"},
      {"/home/CORP/carol/lib:/home/corp.example.com/dave", "/home/user/lib:/home/user"},
      {"/home/local/CORP/carol/lib", "/home/user/lib"},
      {"/home/JD/train.py", "/home/user/train.py"},
  };
  for (const auto& [path, redacted] : paths) {
    EXPECT_EQ(redactor.text(path, TextKind::path), redacted);
    EXPECT_EQ(redactor.same_length(path, TextKind::path).size(), path.size());
  }
  EXPECT_EQ(redactor.host(host), host);
  EXPECT_EQ(redactor_for({.user = "bob"}).host("turing7.lab.example.org"), host);
  EXPECT_NE(redactor.host("turing8.lab.example.org"), host);
}

TEST(Redaction, KnowsANameHoweverItIsWritten) {
  const Redactor redactor = redactor_for({.user = "CORP\\alice", .home = "/mnt/c/Users/Ada Byron"});
  EXPECT_EQ(redactor.text("by Alice in /data/ada.byron/x for ADA BYRON", TextKind::prose),
            "by user in /data/user/x for user");
  EXPECT_EQ(redactor.text("/home/bob is not in a/b", TextKind::prose), "/home/user is not in a/b");
}

TEST(Redaction, LeavesTheNamesOfCodeAlone) {
  const Redactor redactor = redactor_for({.host = "saxpy"});
  EXPECT_EQ(redactor.text("alice::run(alice_t)", TextKind::identifier), "alice::run(alice_t)");
  EXPECT_EQ(redactor.text("(lambda at /data/alice/a.cu:3)", TextKind::identifier), "(lambda at /data/user/a.cu:3)");
  EXPECT_EQ(redactor.text("alice_k.cu(3): 'alice_k' in 'saxpy' by alice", TextKind::prose),
            "user_k.cu(3): 'alice_k' in 'saxpy' by user");
  EXPECT_EQ(redactor.text(".text.alice_k", TextKind::prose), ".text.alice_k");
}

TEST(Redaction, ShortAndCommonNamesCorruptNothing) {
  const std::string code = "/usr/local/cuda/lib64/libcuda.so /opt/root/a.out lib.a ld.global.u32 a, [gpu]; cube_root";
  for (const std::string name : {"root", "a", "gpu", "cuda", "so", "64"}) {
    const Redactor redactor = redactor_for({.user = name, .host = name, .home = "/home/" + name});
    for (const TextKind kind : {TextKind::path, TextKind::prose}) EXPECT_EQ(redactor.text(code, kind), code) << name;
    EXPECT_EQ(redactor.text("/home/" + name + "/x", TextKind::prose), "/home/user/x");
  }
  EXPECT_EQ(redactor_for({.user = "jd"}).text("/data/jd/jd.py", TextKind::path), "/data/user/jd.py");
  EXPECT_EQ(redactor_for({.home = "/root"}).text("-L/root/lib /opt/root/lib /rootfs", TextKind::path),
            "-L/home/user/lib /opt/root/lib /rootfs");
}

std::string redacted_words(std::string_view line, ArgumentsOf kind) {
  const std::vector<std::string_view> words = split(line, '|');
  return joined(Redactor().arguments({words.begin(), words.end()}, kind), "|");
}

TEST(Redaction, KeepsOnlyPlainlyHarmlessArguments) {
  const std::pair<std::string, std::string> withheld[] = {
      {"--token|x", "--token|REDACTED"},
      {"--hf-token|-x", "--hf-token|REDACTED"},
      {"--key|/etc/ssl/a", "--key|REDACTED"},
      {"-p|letmein|-p|1234|-p|-1234", "-p|REDACTED|-p|REDACTED|-p|REDACTED"},
      {"-p|let=mein|-p|-letmein|-p|/letmein", "-p|REDACTED|-p|REDACTED|-p|REDACTED"},
      {"--pin=1234|--word=letmein", "--pin=REDACTED|--word=REDACTED"},
      {"login|letmein|4242", "REDACTED|REDACTED|REDACTED"},
      {"-pletmein", "-pREDACTED"},
      {"-n|4242|-m|letmein", "-n|REDACTED|-m|REDACTED"},
      {"python|a.py|-m|letmein", "python|a.py|-m|REDACTED"},
      {"--token plain", "REDACTED"},
      {"KEY=1|logger.apiKey=k", "KEY=REDACTED|logger.apiKey=REDACTED"},
      {"--set=db.password=plain", "--set=REDACTED"},
      {"-c|import os; print(1)", "-c|REDACTED"},
      {"--device|https://hooks.example.org/a/b", "--device|REDACTED"},
      {"carol@example.org|10.1.2.3", "REDACTED|REDACTED"},
      {"/JalrXUtnFEMIkKqMDENG/bPxRfiCY|/hook/0123456789abcdef0123", "REDACTED|REDACTED"},
      {"aGVsbG8gd29ybGQ=|cGFzcw==", "REDACTED|REDACTED"},
      {"/bin/login admin letmein", "REDACTED"},
  };
  for (const auto& [words, redacted] : withheld) {
    EXPECT_EQ(redacted_words("app|" + words, ArgumentsOf::command), "app|" + redacted);
  }
  for (const std::string words :
       {"app|--use-auth-token|--epochs|3|--lr|-1.5e-4|--device|cuda:0|trainer.precision=bf16|--",
        "python3.12|-u|-m|torch.distributed.run|--nproc_per_node=8|train_resnet50.py",
        "mpirun|-np|64|./solver|-i|/data/mesh|-I/usr/local/cuda-12.4/include"}) {
    EXPECT_EQ(redacted_words(words, ArgumentsOf::command), words);
  }
  EXPECT_EQ(redacted_words("app|/Users/Ada Byron/a.py", ArgumentsOf::command), "app|/home/user/a.py");
  EXPECT_EQ(redacted_words("worker --token letmein", ArgumentsOf::command), "worker REDACTED");
}

TEST(Redaction, KeepsACompilersOptionsButNotTheValuesOfMacros) {
  const std::string kept =
      "-gencode|arch=compute_90a,code=[sm_90a]|-std=c++17|-O3|-Xcompiler=-fPIC,-Wall|-DNDEBUG|-D__CUDA_ARCH__=900";
  EXPECT_EQ(redacted_words(kept, ArgumentsOf::compiler), kept);
  EXPECT_EQ(
      redacted_words("-DA=1|-D|B=x|--define-macro=C=x|--define-macro|D=x|-Xcompiler=-g,-DE=x", ArgumentsOf::compiler),
      "-DA=REDACTED|-D|B=REDACTED|--define-macro=C=REDACTED|--define-macro|D=REDACTED|-Xcompiler=-g,-DE=REDACTED");
}

TEST(Redaction, ScansFreeTextForSecrets) {
  const Redactor redactor = redactor_for({.command = {"app", "--token", "hunter22", "Tr0ub4dor"}});
  const std::pair<std::string, std::string> messages[] = {
      {"NCCL 2.28.9.1: 127.0.0.1:80 lost 10.1.2.3<29500>", "NCCL 2.28.9.1: 127.0.0.1:80 lost REDACTED<29500>"},
      {"closed by peer n17.corp<4242> in Tile<1024>", "closed by peer REDACTED<4242> in Tile<1024>"},
      {"bad key hunter22", "bad key REDACTED"},
      {"Command ['login', 'Tr0ub4dor'] failed", "Command ['login', 'REDACTED'] failed"},
      {"TOKEN=k python a.py --secret 'b c' -n 1", "TOKEN=REDACTED python a.py --secret 'REDACTED' -n 1"},
      {R"({"lr": 1, "api_key": "k"})", R"({"lr": 1, "api_key": "REDACTED"})"},
      {"Authorization: Bearer k", "Authorization: Bearer REDACTED"},
      {"postgres://me:p@ss@db/x?sig=k&n=1", "postgres://REDACTED@db/x?sig=REDACTED&n=1"},
      {"hf_" + std::string(34, 'q'), "REDACTED"},
      {"id=AKIA" + std::string(16, 'Q'), "id=REDACTED"},
      {"KeyError: 'lr' in hf_quantized_model_weights.bin", "KeyError: 'lr' in hf_quantized_model_weights.bin"},
      {"https://example.org/a@b", "https://example.org/a@b"},
  };
  for (const auto& [message, redacted] : messages) EXPECT_EQ(redactor.text(message, TextKind::message), redacted);
}

TEST(Redaction, TheStartOfAUuidStillNamesItsGpu) {
  const Redactor redactor = redactor_for({});
  const std::string whole = redactor.text(kUuid, TextKind::path);
  EXPECT_EQ(whole.size(), kUuid.size());
  EXPECT_FALSE(contains(whole, "8932f937"));
  EXPECT_EQ(redactor.text("GPU-8932,1", TextKind::path), whole.substr(0, 8) + ",1");
  EXPECT_EQ(redactor.text(kUuid.substr(4), TextKind::prose), whole.substr(4));
  const std::string other = redactor.text("MIG-deadbeef-0000", TextKind::path);
  EXPECT_FALSE(contains(other, "deadbeef") || whole.starts_with(other));
  EXPECT_EQ(redactor.text("GPU-accelerated GPU-1", TextKind::prose), "GPU-accelerated GPU-1");
}

TEST(Redaction, NoRecordKeepsAName) {
  const Someone someone{.command = {"/nfs/people/alice/alice_sim", "--password", "hunter22"}};
  const std::string path = someone.home + "/k.cu";
  Story story;
  story.host = someone.host;
  identify(story.start(), someone);
  story.native_stack("choose", story.binary(path, path));
  story.environment({"CUDA_VISIBLE_DEVICES=" + std::string(kUuid), "LD_LIBRARY_PATH=/lib:" + path});
  story.fact("kernel_module", "built by alice@turing7");
  TraceWriter& writer = story.writer;
  writer.record(format::PythonCode{.id = 90}).item(ItemType::path, path).item(ItemType::name, "f");
  writer.record(format::LibraryRequest{}).item(ItemType::path, path);
  writer.record(format::Image{.id = 1, .form = format::ImageForm::text})
      .item(ItemType::path, path)
      .item(ItemType::name, path);
  writer.record(format::ImageContents{.image = 1}).item(ItemType::device_code, "// " + path + "\nint main() {}");
  writer.record(format::ImageContents{.image = 1}).item(ItemType::entry_headers, path);
  writer.record(format::ModuleIds{.binary = 1}).item(ItemType::text, "_83bfe6dc_10_alice_k_cu_dc6c8250");
  writer.record(format::JitLog{}).item(ItemType::log, "ptxas " + path + ", line 1; error : x");
  writer.record(format::DriverLog{.level = 1}).item(ItemType::log, "on turing7, " + std::string(kUuid));
  writer.record(format::Compilation{}).item(ItemType::argument, "-DTOKEN=hunter22").item(ItemType::path, path);
  writer.item(ItemType::source, "// by alice\nauto key = \"hunter22\";").item(ItemType{999}, "alice");
  story.call("cuModuleLoad", {.arguments = {{"fname", 1}}});
  writer.item(ItemType::text, path);
  const TraceInput input = ask_for_missing_device(story).input();

  const std::string plain =
      unzipped(bundle_of({input}, {.images = true, .redact = false, .messages = Messages::quoted}));
  for (const bool images : {false, true}) {
    const Bundle bundle = bundle_of({input}, {.images = images});
    const std::string all = unzipped(bundle) + bundle.file_name;
    for (const char* name : {"alice", "turing7", "example.org", "/nfs/people", "hunter22", "8932f937", "0b00-7e57"}) {
      EXPECT_TRUE(contains(plain, name)) << name;
      EXPECT_FALSE(contains(all, name)) << name;
    }
    EXPECT_EQ(contains(all, "int main"), images);
    EXPECT_EQ(contains(all, "auto key"), images);
    EXPECT_EQ(verdicts(report_on(opened(bundle))), verdicts(report_on({input})));
  }
}

TEST(Redaction, ARecordOfAnyTypeIsCleanedByTheTypesOfItsItems) {
  const auto future = format::RecordType{999};
  Story story;
  identify(story.start(), {});
  story.writer.record(future, "").item(ItemType::host, "peer9").item(ItemType::user, "carol");
  story.writer.item(ItemType::log, "carol lost PEER9").item(ItemType::argument, "hunter2");
  story.writer.item(format::kProgramText, "hunter2").item(ItemType{999}, "hunter2");
  using enum ItemType;
  for (const ItemType type : {name, text, path, identity, variable, log, source, excerpt, argument}) {
    story.writer.item(type, "A=/nfs/people/alice/x");
  }
  const Bundle bundle = bundle_of({story.exit(0).input()}, {.images = true});
  for (const char* word : {"alice", "carol", "peer9", "PEER9", "hunter2"})
    EXPECT_FALSE(contains(unzipped(bundle), word)) << word;
  EXPECT_PRED2(contains, joined(bundle.manifest.notes, " "), "1 newer item");
}

TEST(Redaction, ReachesStringsThatPtxSpellsAsNumbers) {
  const auto spelled = [](std::string_view text, std::string_view separator) {
    std::vector<std::string> numbers;
    for (const char c : text) numbers.push_back(c == 'X' ? "88" : std::to_string(c));
    return joined(numbers, separator);
  };
  const auto without_spaces = [](std::string text) {
    std::erase(text, ' ');
    return text;
  };
  const Redactor redactor = redactor_for({});
  for (const char* separator : {", ", "\n.b8 ", " // DW_AT_name\n.b8 "}) {
    const auto ptx_with = [&](std::string_view path) {
      return fmt::format(".version 8.0\n.target sm_90\n.global .b8 $str[20] = {{{}, 0}};\n", spelled(path, separator));
    };
    const std::string ptx = ptx_with("/data/Alice/k.cu");
    const std::string redacted = redacted_device_code({.device_code = ptx}, redactor).value();
    EXPECT_EQ(redacted.size(), ptx.size());
    EXPECT_EQ(without_spaces(redacted), without_spaces(ptx_with("/data/XXXXX/k.cu")));
  }
}

TEST(Redaction, CodeThatCannotBeReadThroughIsLeftOutAndTheBundleSaysSo) {
  const std::string opaque("BC\xc0\xde\0packed", 11);
  Story story;
  story.start().writer.record(format::Image{.id = 1, .form = format::ImageForm::other, .size = opaque.size()});
  story.writer.record(format::ImageContents{.image = 1}).item(ItemType::device_code, opaque);
  story.writer.record(format::Compilation{}).item(ItemType::path, "a.ltoir").item(ItemType::source, opaque);
  const Bundle bundle = bundle_of({story.exit(0).input()}, {.images = true});
  EXPECT_FALSE(contains(unzipped(bundle), "packed"));
  EXPECT_PRED2(contains, joined(bundle.manifest.notes, " "), "2 images that could not be redacted");
}

TEST(Redaction, ANameThatIsAWordOfTheEvidenceChangesNoVerdict) {
  const std::string ptx = ".version 7.0\n.target sm_75\n.entry k() {\nredux.sync.add.s32 a, a, 1;\n}\n";
  for (const std::string name : {"target", "version", "error", "Requires", "line"}) {
    Story story;
    identify(story.start(), {.host = name});
    story.writer.record(format::Image{.id = 1, .form = format::ImageForm::text, .size = ptx.size()});
    story.writer.record(format::ImageContents{.image = 1}).item(ItemType::device_code, ptx);
    const format::CallKey load = story.call("cuModuleLoadData", {.result = 218, .image = 1});
    story.writer.record(format::JitLog{.call = load, .image = 1, .result = 218})
        .item(ItemType::log,
              "ptxas application ptx input, line 4; error   : Instruction 'redux' requires .target "
              "sm_80 or higher\nbuilt by alice");
    const TraceInput input = story.exit(1).input();
    ASSERT_EQ(verdicts(report_on({input})), "error:ptx-feature-above-target");
    const Bundle bundle = bundle_of({input});
    EXPECT_EQ(verdicts(report_on(opened(bundle))), "error:ptx-feature-above-target") << name;
    EXPECT_FALSE(contains(unzipped(bundle), "alice")) << name;
  }
}

TEST(Redaction, ReachesInsideCompressedFatbins) {
  const Redactor redactor = redactor_for({.home = SOURCE_FOLDER "/tests"});
  for (const auto& [mode, packing] : {std::pair("speed", Packing::lz4), std::pair("size", Packing::zstd)}) {
    const std::string fatbin = test::read_text(test::built(fmt::format("scenarios/lineinfo_{}.fatbin", mode)));
    const auto redacted = redacted_device_code({.device_code = fatbin}, redactor);
    ASSERT_TRUE(redacted) << mode;
    EXPECT_FALSE(read_fatbin(*redacted).truncated);
    EXPECT_FALSE(contains(*redacted, SOURCE_FOLDER "/tests"));
    const auto before = read_fatbin(fatbin).entries;
    const auto after = read_fatbin(*redacted).entries;
    ASSERT_EQ(after.size(), 2);
    for (size_t i = 0; i < after.size(); ++i) {
      EXPECT_EQ(after[i].code.packing, packing);
      EXPECT_EQ(unpack(after[i]).size(), unpack(before[i]).size());
      EXPECT_TRUE(contains(unpack(before[i]), SOURCE_FOLDER "/tests"));
      EXPECT_FALSE(contains(unpack(after[i]), SOURCE_FOLDER "/tests"));
      EXPECT_EQ(read_entry(after[i]).contents.kernels.at(0).name, read_entry(before[i]).contents.kernels.at(0).name);
    }
    EXPECT_FALSE(redacted_device_code({.device_code = Bytes(fatbin).substr(0, fatbin.size() - 64)}, redactor));
  }
}

}  // namespace
}  // namespace cudatrace
