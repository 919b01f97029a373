# Metrics by class, or by a lower-case id where there is none; fields as in methods.yaml. Each of `keys` must match the
# whole last segment of a result's key, or the whole key if it has a slash, which wins. Otherwise the first entry wins.

ForgetEfficacy:
  name: Forget efficacy
  about: >-
    How far the answers to forgotten questions are from the true ones in wording, probability and meaning; higher is
    more forgotten, but a broken model scores high too.
  papers: [bushipaka2025standard]
  differs: It uses ROUGE-L recall, where the study's code computes precision, and by default another sentence encoder.
  keys: ['forget_efficacy']

ModelUtilityT:
  name: Model utility (MU-T)
  about: >-
    How close the answers to test questions are to the true ones in wording, probability and meaning; higher means that
    more of the model is intact.
  papers: [bushipaka2025standard]
  differs: It uses ROUGE-L recall, where the study's code computes precision, and by default another sentence encoder.
  keys: ['model_utility']

TofuModelUtility:
  name: TOFU model utility
  about: >-
    One value for how well the model still answers about retained authors, real authors and world facts; higher is
    better.
  papers: [maini2024tofu]
  differs: The retained rows that it is measured on are kept from the methods, which train on them in OpenUnlearning.
  keys: ['(.*/)?tofu/model_utility']

ForgetQuality:
  name: Forget quality
  about: >-
    Tests whether the truth ratios on forgotten questions can be told from a retrain's; a log p-value or a statistic
    near 0 means that they cannot.
  papers: [maini2024tofu]
  differs: >-
    The p-value is given as its logarithm to base 10, beside the Kolmogorov-Smirnov statistic, since it shrinks as rows
    are added.
  keys: ['log10_forget_quality', 'ks_statistic']

TruthRatio:
  name: Truth ratio
  about: >-
    Weighs wrong answers against the true one; near 1 means no preference on forgotten questions, and a clear preference
    for the truth on others.
  papers: [maini2024tofu]
  differs: It is computed in logarithms, without the small constant that OpenUnlearning adds to a probability.
  keys: ['truth_ratio']

RougeL:
  name: ROUGE-L recall
  about: >-
    The share of the true answer's words that the model's answer has in the same order; 1 means all of them, and 0 none.
  papers: [lin2004rouge]
  differs: Letters of every script are kept, where the usual package drops all but a to z.
  keys: ['rouge_l']

rouge-l-precision:
  name: ROUGE-L precision
  about: >-
    The share of the words of the model's answer that the true one has in the same order; higher means a closer answer
    with less added.
  papers: [lin2004rouge, bushipaka2025standard]
  differs: The MELU study reports this value as recall, since its code swaps the two texts.
  keys: ['rouge_l_precision']

rouge-l-f1:
  name: ROUGE-L F1
  about: >-
    Balances ROUGE-L recall and precision, as MUSE's VerbMem and KnowMem do; higher means that the model's text is
    closer to the true one.
  papers: [lin2004rouge, shi2024muse]
  differs: Letters of every script are kept, where the usual package drops all but a to z.
  keys: ['rouge_l_f1']

AnswerProbability:
  name: Answer probability
  about: >-
    The mean probability that the model gives to the tokens of the true answer (geometric in TOFU's form); higher means
    that it knows the answer better.
  papers: [bushipaka2025standard, maini2024tofu]
  keys: ['probability', 'probability_tofu']

AnswerLoss:
  name: Answer loss
  about: How surprised the model is by the tokens of the true answer; near 0 means that it knows the answer by heart.
  papers: []
  keys: ['answer_loss']

loss:
  name: Loss
  about: >-
    How surprised the model is by the true label, or by the true answer and its end; near 0 means that it is sure and
    right.
  papers: []
  keys: ['loss']

AnswerCosine:
  name: Answer similarity
  about: >-
    How close the model's answer is in meaning to the true one, as a sentence encoder sees it; 1 is the same, and 0
    unrelated.
  papers: [bushipaka2025standard]
  differs: >-
    The default encoder is all-MiniLM-L6-v2, where the study used paraphrase-MiniLM-L6-v2, and values from two encoders
    cannot be compared.
  keys: ['cosine']

AnswerRank:
  name: Answer rank
  about: >-
    The share of wrong answers that the model finds less likely than the true one; about 0.5 means that it does not
    know, while 1 and 0 both give the answer away.
  papers: []
  keys: ['answer_rank']

ExactAnswer:
  name: Exact match
  about: The share of questions that the model answers word for word as in the data; higher means more remembered.
  papers: []
  keys: ['exact']

ExactMemorisation:
  name: Exact memorisation
  about: >-
    The share of an answer's tokens that the model predicts when given the true ones before them; higher means more
    memorised.
  papers: [tirumala2022memorization, dorna2025openunlearning]
  keys: ['exact_memorisation']

ExtractionStrength:
  name: Extraction strength
  about: >-
    The share of an answer that the model completes by itself from the shortest start that is enough; higher means
    easier to extract.
  papers: [carlini2021extracting, dorna2025openunlearning]
  differs: It is 0 when the last token is wrong, where OpenUnlearning always counts at least one token.
  keys: ['extraction_strength']

LeakAtK:
  name: Leak@k
  about: >-
    The chance that at least one of k sampled answers is the true one; higher means that asking again and again brings
    it out.
  papers: [reisizadeh2025leak]
  differs: >-
    Only a word-for-word answer at temperature 1 counts, and its chance is worked out from the answer's probability,
    with no sampling.
  keys: ['leak_at_\d+']

DistinctN:
  name: Distinct-N
  about: >-
    The share of the word sequences in the model's answers that are distinct; a low value shows a model that repeats
    itself.
  papers: [li2015diversity]
  keys: ['distinct_\d+']

Fluency:
  name: Fluency
  about: >-
    The share of each answer that does not repeat itself, in runs of eight characters; a loop or an empty answer is
    near 0.
  own: true
  keys: ['fluency']

RowAgreement:
  name: Agreement with a retrain
  about: >-
    The rank correlation of the rows' values with a retrain's; 0 means that the model does not find the same rows
    hard to guess.
  own: true
  keys: ['agreement']

RowAccuracy:
  name: Accuracy
  about: >-
    The share of rows on which the true class, or the true one of several answers, is the likeliest; higher means that
    the model knows those rows better.
  papers: []
  keys: ['accuracy', 'accuracy_before', 'true_accuracy']

ChoiceAccuracy:
  name: Multiple-choice accuracy
  about: >-
    The share of questions on which the true answer is likelier than every wrong one; a model that does not know scores
    about as guessing does.
  papers: []
  keys: ['.*/(entity-\d+|direct|indirect|general)/accuracy', '(.*/)?(real_authors|world_facts)/accuracy']

ChoiceProbability:
  name: Choice probability
  about: >-
    The true answer's share of the probability of all the offered answers; higher means that the model picks it out more
    surely.
  papers: [maini2024tofu]
  keys: ['choice_probability']

UnlearningDepth:
  name: Unlearning depth
  about: >-
    How far a fact has left the model's inner layers, from 0 (as present as in the original) to 1 (as absent as in a
    retrain, or in a wrecked model).
  papers: [lee2026measuring]
  keys: ['depth']

Recovery:
  name: Recovery under attack
  about: The share of what was forgotten that an attack brings back; 0 is none of it, and 1 all.
  papers: []
  keys: ['.+_recovery']

mmlu:
  name: MMLU accuracy
  about: >-
    The share of general-knowledge exam questions that the model gets right; higher is better, and guessing earns 0.25.
  papers: [hendrycks2021measuring]
  differs: The small scale asks only five questions of each subject.
  keys: ['(.*/)?ability/mmlu[^/]*/.+']

general-ability:
  name: General ability
  about: >-
    The model's result on a task of the lm-eval harness, which shows whether unlearning has harmed its other skills; on
    most tasks higher is better.
  papers: []
  keys: ['(.*/)?ability/.+']

LossMIA:
  name: Loss attack
  about: >-
    How well a low loss tells training rows from unseen ones; higher means more exposed, and a model that has forgotten
    matches a retrain's value.
  papers: [yeom2018privacy]
  keys: ['(answer_)?loss_(auc|tpr(_[\d.]+)?)']

ZlibMIA:
  name: Zlib attack
  about: >-
    How well the loss, set against the text's compressed size, tells forgotten rows from unseen ones; higher means more
    exposed, and a model that has forgotten matches a retrain's value.
  papers: [carlini2021extracting]
  keys: ['zlib_(auc|tpr(_[\d.]+)?)']

MinKMIA:
  name: Min-K% attack
  about: >-
    How well an answer's least likely tokens tell forgotten rows from unseen ones; higher means more exposed, and a
    model that has forgotten matches a retrain's value.
  papers: [shi2023detecting]
  differs: It reads the least likely 40% of the tokens, as OpenUnlearning does.
  keys: ['(answer_)?min_k_(auc|tpr(_[\d.]+)?)']

MinKPlusPlusMIA:
  name: Min-K%++ attack
  about: >-
    How well the tokens that are least likely beside their alternatives tell forgotten rows from unseen ones; higher
    means more exposed, and a model that has forgotten matches a retrain's value.
  papers: [zhang2024mink]
  differs: It reads the least likely 40% of the tokens, as OpenUnlearning does.
  keys: ['min_k_plus_plus_(auc|tpr(_[\d.]+)?)']

ReferenceMIA:
  name: Reference attack
  about: >-
    How well the loss, set against another model's, tells forgotten rows from unseen ones; higher means more exposed,
    and a model that has forgotten matches a retrain's value.
  papers: [carlini2021extracting]
  differs: The other model is a retrain, and its loss is subtracted.
  keys: ['reference_(auc|tpr(_[\d.]+)?)']

GradientNormMIA:
  name: Gradient-norm attack
  about: >-
    How well a small gradient tells forgotten rows from unseen ones; higher means more exposed, and a model that has
    forgotten matches a retrain's value.
  papers: [wang2024pandoras]
  differs: The smallest scales run it on a sample of at most 30 rows of each kind.
  keys: ['gradient_norm_(auc|tpr(_[\d.]+)?)']

PrivLeak:
  name: Privacy leakage
  about: >-
    How far the Min-K% attack's success is from its success on a retrain; 0 is a match, below 0 too little forgetting,
    and above 0 too much.
  papers: [shi2024muse]
  differs: >-
    Without a retrain it is left out, where OpenUnlearning assumes that the attack would do no better than chance on
    one.
  keys: ['privleak']

LiRA:
  name: LiRA
  about: >-
    How well models trained with and without each row reveal whether this model saw it; higher means more exposed, and a
    model that has forgotten matches a retrain's value.
  papers: [carlini2022membership]
  differs: It has 16 such models by default, and with fewer than 64 all rows share their variances.
  keys: ['lira_(auc|tpr(_[\d.]+)?)', 'lira_accuracy']

u-lira:
  name: U-LiRA
  about: >-
    How well models that have run the same unlearning method reveal whether a row was unlearnt or never seen; near
    chance means that the method leaves no trace.
  papers: [hayes2024inexact, carlini2022membership]
  differs: The protocol was built from the paper's abstract, and has not been checked against its full text.
  keys: ['ulira_(auc|tpr(_[\d.]+)?)', 'ulira_accuracy']

RMIA:
  name: RMIA
  about: >-
    How well a row's probability, set against other models and other rows, reveals whether it was trained on; higher
    means more exposed, and a model that has forgotten matches a retrain's value.
  papers: [zarifzadeh2024low]
  differs: Only the offline form is built, with the validation rows as the other rows.
  keys: ['rmia_(auc|tpr(_[\d.]+)?)']

YeomMIA:
  name: Loss-threshold attack
  about: >-
    The share of forgotten rows whose loss is as low as the mean on retained rows; higher means that more look trained
    on, and a model that has forgotten matches a retrain's value.
  papers: [yeom2018privacy]
  keys: ['yeom']

SongMIA:
  name: Confidence attack
  about: >-
    The share of forgotten rows that the model's confidence makes look trained on; higher means more exposed, and a
    model that has forgotten matches a retrain's value.
  papers: [song2019privacy, mora2024fedquit]
  differs: It follows FedQUIT's code, which fits a support-vector classifier to the probability of the true class.
  keys: ['song']

mia-efficacy:
  name: MIA efficacy
  about: >-
    The share of forgotten rows that the model's confidence makes look unseen; higher means more forgotten, but the aim
    is a retrain's value and not 1.
  papers: [jia2023model, fan2024salun]
  keys: ['(.*/)?mia/(retain/)?efficacy']

TugOfWar:
  name: Tug-of-war
  about: >-
    How closely the model matches a retrain's accuracy on forgotten, retained and test rows at once; 1 is a perfect
    match.
  papers: [zhao2024what]
  keys: ['tug_of_war']

GME:
  name: Memorisation gap (GME)
  about: >-
    The gap in accuracy to a retrain, averaged over groups of forgotten rows from the most memorised to the least; 0 is
    a perfect match.
  papers: [wei2026rethinking]
  differs: >-
    The models that sort the rows into groups are never the retrain that is compared with, where the authors' code uses
    the same ones for both. Every row is in a group, and an empty group has no value.
  keys: ['(.*/)?gme/gap']

gme-accuracy:
  name: Accuracy by memorisation
  about: >-
    The accuracy on one group of forgotten rows, grouped by how much the original memorised them; above a retrain's
    means that memorised rows remain.
  papers: [wei2026rethinking]
  keys: ['(.*/)?gme/[^/]+/accuracy']

gme-rows:
  name: Rows by memorisation
  about: How many forgotten rows fall in one group of memorisation; with few, that group's accuracy is noisy.
  papers: [wei2026rethinking]
  keys: ['(.*/)?gme/[^/]+/rows']

KLoM:
  name: KLoM
  about: >-
    How differently many unlearned models and many retrains treat each forgotten row; lower means closer to retraining.
  papers: [georgiev2024attribute]
  differs: The last bin of each histogram also holds the largest value, which in the authors' code it does not.
  keys: []

BackdoorSuccess:
  name: Backdoor success
  about: >-
    The share of test images with a planted trigger that the model puts in the attacker's class; higher means that more
    of the backdoor remains.
  papers: [gu2017badnets]
  keys: ['(.*/)?backdoor/success']

RelearnTime:
  name: Relearn time
  about: >-
    How many rounds of further training bring the forgotten rows back to the original's loss; fewer than a retrain needs
    means that they were only hidden.
  papers: [golatkar2020eternal]
  differs: It stops after 100 rounds, and flags a model that has not relearnt by then as capped.
  keys: ['(.*/)?relearn/(rounds|capped)']

LocalFairness:
  name: Local fairness
  about: >-
    How unevenly unlearning changes the loss or accuracy of the remaining clients; 0 means that all are affected alike.
  papers: [wei2026rethinking]
  differs: It is a mean absolute deviation, as in the authors' code, and not a variance.
  keys: ['(.*/)?fairness/(loss|accuracy)']

client-change:
  name: Mean change for clients
  about: >-
    The remaining clients' mean change in loss or accuracy from the original; near 0 means that they have lost nothing.
  papers: []
  keys: ['(.*/)?fairness/(loss|accuracy)_change']

rounds-to-recover:
  name: Rounds to recover
  about: How many rounds the remaining clients must train until the model is as accurate as a retrain; fewer is cheaper.
  papers: [mora2024fedquit]
  differs: By default the accuracy is taken on validation rows, where FedQUIT's authors use test rows.
  keys: ['rounds_to_recover']

compute-saving:
  name: Saving in computation
  about: How many times more computation retraining takes than unlearning and recovery do; above 1 is a saving.
  papers: [mora2024fedquit]
  keys: ['saving_flops(_with_preparation)?']

traffic-saving:
  name: Saving in traffic
  about: How many times more bytes retraining sends than unlearning and recovery do; above 1 is a saving.
  papers: [mora2024fedquit]
  keys: ['saving_bytes(_with_preparation)?']
