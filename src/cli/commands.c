/* The subcommands, with their help. */
#include "cli/cli.h"

#define MINILM "sentence-transformers/all-MiniLM-L6-v2"

// clang-format off
const uf_command UF_COMMANDS[] = {
    {.name = "embed", .id = UF_EMBED, .run = uf_run_inputs,
     .operands = "MODEL [FILE]", .least_operands = 1, .most_operands = 2,
     .summary = "turn texts or images into vectors",
     .details =
         "FILE has one text on each line, or is a table. Without FILE, standard input is read.\n"
         "Prints each vector as a JSON array on its own line, or writes a NumPy array with -o OUT.npy.\n"
         "\n"
         "  echo 'Bits flip.' | unflip embed " MINILM "\n"
         "  unflip embed " MINILM " texts.txt \\\n"
         "      --sites attn.v --bits 30 --protect none -o struck.npy\n"},

    {.name = "classify", .id = UF_CLASSIFY, .run = uf_run_inputs,
     .operands = "MODEL IMAGE... | FILE", .least_operands = 1, .most_operands = SIZE_MAX,
     .summary = "classify images, texts or pairs of texts, or find objects",
     .details =
         "Prints a line for each input: its label and probability, a reranker's score, each token's label,\n"
         "a question's answer or a detector's boxes, as the model's head decides. Give pairs of texts as a table.\n"
         "\n"
         "  unflip classify google/vit-base-patch16-224 cat.jpg photos/\n"
         "  echo 'A fine film.' | unflip classify distilbert/distilbert-base-uncased-finetuned-sst-2-english\n"},

    {.name = "translate", .id = UF_TRANSLATE, .run = uf_run_inputs,
     .operands = "MODEL [FILE]", .least_operands = 1, .most_operands = 2,
     .summary = "translate texts",
     .details =
         "Prints each text's translation on one line.\n"
         "\n"
         "  echo 'Good morning.' | unflip translate google-t5/t5-small \\\n"
         "      --prefix 'translate English to French: ' --beams 4\n"},

    {.name = "generate", .id = UF_GENERATE, .run = uf_run_inputs,
     .operands = "MODEL [FILE]", .least_operands = 1, .most_operands = 2,
     .summary = "continue texts with a language model",
     .details =
         "Prints each text's continuation on one line, with line breaks as \\n; --json gives it exactly.\n"
         "\n"
         "  echo 'Cosmic rays are' | unflip generate HuggingFaceTB/SmolLM2-135M-Instruct --max-new-tokens 20\n"},

    {.name = "forward", .id = UF_FORWARD, .run = uf_run_inputs,
     .operands = "MODEL FILE...", .least_operands = 1, .most_operands = SIZE_MAX,
     .summary = "run a model on arrays, and write its outputs as arrays",
     .details =
         "FILE is a .npz file with an array for each of the model's inputs, by name, or a .npy file where\n"
         "there is one. Its first axis counts inputs. A model with a tokenizer or an image processor takes\n"
         "texts or images too. Writes the outputs to -o OUT.npz or OUT.npy, or prints a line of JSON for each\n"
         "input.\n"
         "\n"
         "  unflip forward model.onnx inputs.npz -o outputs.npz\n"
         "  unflip forward model.onnx inputs.npy --sites conv --bits 30 --protect none -o struck.npy\n"},

    {.name = "sites", .id = UF_SITES, .run = uf_run_sites,
     .operands = "MODEL", .least_operands = 1, .most_operands = 1,
     .summary = "list the sites: the tensors that faults can strike",
     .details =
         "Shows each site's shape, its weights, and its shares of memory and compute. The shares are for\n"
         "inputs of 32 tokens, or as long as those of --data.\n"
         "\n"
         "  unflip sites " MINILM "\n"},

    {.name = "eval", .id = UF_EVAL, .run = uf_run_scan,
     .operands = "MODEL --data PATH", .least_operands = 1, .most_operands = 1,
     .summary = "score a model on a task, with faults or without",
     .details =
         "Injects no faults unless a fault option other than --seed is given.\n"
         "\n"
         "  unflip eval " MINILM " --task sts --data pairs.jsonl\n"
         "  unflip eval " MINILM " --data texts.txt --rate 1e-5 --protect repair\n"},

    {.name = "scan", .id = UF_SCAN, .run = uf_run_scan,
     .operands = "MODEL --data PATH", .least_operands = 1, .most_operands = 1,
     .summary = "find the tensors and bits in which a fault hurts most",
     .details =
         "Injects faults, and shows how often they harm the output. A site is a tensor, and its role is its\n"
         "kind, such as attn.v. --by splits the results into cells, such as one for each role and bit. A list\n"
         "given to --target, --rate, --protect, --dtype or the like splits them further. With -o RUN.db every\n"
         "run is kept, and the same command resumes a scan that was stopped.\n"
         "\n"
         "  unflip scan " MINILM " --data texts.txt \\\n"
         "      --by role,bit --protect none,repair\n"
         "  unflip scan " MINILM " --task sts --data pairs.jsonl \\\n"
         "      --sites attention --bits 23-29 --by role,layer,head,bit --margin 1 -o run.db\n"},

    {.name = "trace", .id = UF_TRACE, .run = uf_run_trace,
     .operands = "MODEL [FILE]", .least_operands = 1, .most_operands = 2,
     .summary = "follow one fault through the model",
     .details =
         "Runs one input with its faults and without, and shows how far each site's values moved, in the order\n"
         "of computing. Nothing is protected unless --protect says so. With -o it writes a figure (.svg, .pdf),\n"
         "a table (.csv), a page (.html) or the trace itself (.json).\n"
         "\n"
         "  echo 'Bits flip.' | unflip trace " MINILM " --sites attn.v --bits 30\n"
         "  unflip trace " MINILM " texts.txt --input 3 \\\n"
         "      --target weights --sites ffn.up --bits 30 -o trace.pdf\n"},

    {.name = "harden", .id = UF_HARDEN, .run = uf_run_harden,
     .operands = "MODEL --data PATH -o PLAN.json", .least_operands = 1, .most_operands = 1,
     .summary = "choose where a protection pays most, and write that as a plan",
     .details =
         "In each round, protects the role (a kind of site, such as attn.v) that wins back the most score under\n"
         "faults. Writes the result as a plan, which --protect takes. The protection is ranger, clamp, drop,\n"
         "range, repair or a plugin's guard.\n"
         "\n"
         "  unflip harden " MINILM " --task sts --data pairs.jsonl \\\n"
         "      --calibrate texts.txt --sites linear --rate 1e-4 --method drop -o plan.json\n"},

    {.name = "pack", .id = UF_PACK, .run = uf_run_pack,
     .operands = "MODEL -o OUT.unflip", .least_operands = 1, .most_operands = 1,
     .summary = "put a model and its protection in one self-repairing file",
     .details =
         "Every command takes the pack as its MODEL, and gives the same results with it. Opening a pack checks\n"
         "every byte, and mends damage in memory only. --mend repairs the stored file, and --verify fails if\n"
         "any of its bits is wrong.\n"
         "\n"
         "  unflip pack " MINILM " --dtype int8 -o minilm.unflip\n"
         "  unflip pack minilm.unflip --verify\n"},

    {.name = "stress", .id = UF_STRESS, .run = uf_run_stress,
     .operands = "MODEL --data PATH", .least_operands = 1, .most_operands = 1,
     .summary = "flip bits of registers and live memory while a model runs",
     .details =
         "Each run is a process of its own, in which a timer flips one bit at a random instant of an inference.\n"
         "Counts the harmless, corrected, refused, silent, crashed and hung runs. --bits takes numbers here.\n"
         "With -o it saves the counts as JSON, for report.\n"
         "\n"
         "  unflip stress " MINILM " --data texts.txt \\\n"
         "      --into vectors,integers --runs 100 --isolate -o stress.json\n"},

    {.name = "report", .id = UF_REPORT, .run = uf_run_report,
     .operands = "RUN.db... [PLAN.json...]", .least_operands = 1, .most_operands = SIZE_MAX,
     .summary = "turn saved results into a page, a table or a figure",
     .details =
         "Reads the files that eval, scan, harden and stress wrote with -o, and prints the findings. With -o it\n"
         "writes an .html, .csv, .json, .svg or .pdf file too. It needs neither the model nor the data.\n"
         "\n"
         "  unflip report run.db plan.json -o report.html\n"
         "  unflip report run.db --over layer,head -o table.csv\n"
         "  unflip report run.db --figure curve:rate,protect -o rates.svg\n"
         "  unflip report run.db --fit-per-mbit 20 --inference-rate 30 --mission 8000h --scrub 10s \\\n"
         "      --require 'coverage>=99,fit<=10'\n"},

    {.name = "bench", .id = UF_BENCH, .run = uf_run_bench,
     .operands = "MODEL", .least_operands = 1, .most_operands = 1,
     .summary = "time a model, unprotected and protected",
     .details =
         "Times the first 64 inputs of --data, or short and long inputs of its own, singly and in batches. Each\n"
         "time is the fastest of at least three passes, and includes tokenizing. A model that writes text stops\n"
         "after 32 tokens.\n"
         "\n"
         "  unflip bench " MINILM "\n"
         "  unflip bench " MINILM " --data texts.txt \\\n"
         "      --batch 8 --protect twice --threads 1\n"},

    {.name = NULL}};
// clang-format on

void uf_print_help(FILE *file, const uf_command *command) {
    if (command) {
        fprintf(file, "usage: unflip %s %s [options]\n\n%s", command->name, command->operands,
                command->details);
        uf_print_flags(file, command);
        return;
    }
    fputs("unflip measures which bit flips hurt a model, and runs it protected.\n\n"
          "usage: unflip COMMAND MODEL [options]\n\n",
          file);
    for (command = UF_COMMANDS; command->name; command++)
        fprintf(file, "  %-10s %s\n", command->name, command->summary);
    fputs("\nMODEL is a Hugging Face name, a folder, a .onnx file or a pack. `unflip COMMAND --help` has "
          "options and examples.\n"
          "Exit status: 0 done, 1 failed, 2 wrong usage, 3 an unrepaired fault or a missed --require.\n"
          "\nTo begin, put some sentences in texts.txt, one on each line, and try:\n\n"
          "    unflip scan " MINILM " --data texts.txt --protect none,repair\n",
          file);
}
