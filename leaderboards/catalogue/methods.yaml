# Methods by family and command-line name: `name` for tables, `about` in one sentence, `papers` as keys of papers.yaml
# (the method's own first), and how ours `differs` from them. `own` marks a method that this project made.

language:
  altpo:
    name: AltPO
    about: Teaches the model to prefer plausible wrong answers to the true ones that it is to forget.
    papers: [mekala2025alternate]
    differs: >-
      In the paper the model writes the wrong answers itself. One of under 100 million parameters cannot, so by default
      it gets the answers to the most similar retain questions.
  ceu:
    name: CE-U
    about: Trains the model towards its own predictions, with the true token of each forgotten answer ruled out.
    papers: [yang2025ceu]
  dd:
    name: Divergence Decoding
    about: >-
      Shifts the original's predictions by the difference between two auxiliary models, of which only one has seen the
      forgotten rows, and by default trains the original to predict so by itself.
    papers: [merchant2026divergence]
    differs: >-
      The paper's auxiliary models are smaller than the original, and are fully fine-tuned. Here they are copies of the
      original's pretrained base, which get the retain rows that a method may have, within the budget of steps that all
      methods share. Only the linear shift is built, not the one by rank, and the distillation has a retain term.
  dpo:
    name: DPO
    about: Teaches the model to prefer a refusal to each true answer that it is to forget.
    papers: [rafailov2023direct, maini2024tofu, bushipaka2025standard]
    differs: >-
      The loss is weighted as in the MELU study, without OpenUnlearning's factor of 2/β. Each row keeps one refusal,
      where OpenUnlearning draws a new one at each use.
  finetune:
    name: Fine-tuning
    about: Goes on training on the retained rows alone, in the hope that the rest fades.
    papers: []
  ga:
    name: Gradient ascent
    about: Runs training backwards on the forgotten answers, with nothing to protect the rest of the model.
    papers: [jang2023knowledge]
  gd:
    name: Gradient difference
    about: Raises the loss on the forgotten answers while it lowers the loss on the retained ones.
    papers: [liu2022continual, maini2024tofu]
  idk:
    name: IdK
    about: Teaches the model to say that it does not know whenever it is asked a forgotten question.
    papers: [maini2024tofu]
    differs: Each row keeps one refusal, where OpenUnlearning draws a new one at each use.
  jensun:
    name: JensUn
    about: >-
      Pulls forgotten answers towards a short refusal and holds retained ones to the original, by a loss that cannot
      grow without limit.
    papers: [singh2025unlearning]
    differs: >-
      It aims at one token of the refusal at a time, and only within answers, where the authors' code marks all of its
      tokens at every position. The default refusal is "no answer", not "No idea".
  kl:
    name: KL minimisation
    about: >-
      Raises the loss on the forgotten answers while it holds the predictions on retained ones close to the original's.
    papers: [maini2024tofu]
    differs: >-
      The divergence is averaged over answer tokens only, where OpenUnlearning includes the prompt and the padding.
  loku:
    name: LoKU
    about: Lowers each forgotten token's probability and raises that of the next likeliest token in its place.
    papers: [cha2025towards]
    differs: >-
      The paper's way of starting a LoRA adapter applies only when a run asks for LoRA. Otherwise all weights train, on
      the same loss.
  msa:
    name: MSA
    about: Teaches the forgotten rows to a model that has never seen them, and subtracts that change from the original.
    papers: [rezaei2026revisiting]
    differs: >-
      The earlier checkpoint is always the pretrained base model, and its fine-tuning gets only the budget of steps that
      all methods share.
  mudman:
    name: MUDMAN
    about: >-
      Unlearns from a copy of the model that is trying to relearn, and only in directions that also suit the retained
      rows.
    papers: [sondej2025robust]
  npo:
    name: NPO
    about: Pushes each forgotten answer down, and eases off as it becomes less likely than it was in the original.
    papers: [zhang2024negative]
  npo-sam:
    name: NPO+SAM
    about: Runs NPO so that the forgetting still holds after a small change of the weights.
    papers: [fan2025towards, zhang2024negative]
    differs: The NPO loss is taken on log-probabilities, where the authors' code for MUSE takes it on logits.
  pdu:
    name: PDU
    about: >-
      Flattens the predictions on forgotten answers, and gives the retained ones more weight whenever their loss passes
      a bound.
    papers: [entesari2025constrained]
    differs: The bound is the original's retain loss plus a slack, not a fixed number, so that it can always be met.
  repselect:
    name: RepSelect
    about: Takes one step of gradient ascent, with the directions that the forgotten rows share with other text damped.
    papers: [sondej2026repselect]
    differs: >-
      The length of the step is set directly, in place of a learning rate. The number of damped directions is a share of
      each matrix's, where the authors take 512.
  rmu:
    name: RMU
    about: >-
      Steers one layer's activations on the forgotten rows towards a random direction, and keeps those on retained rows
      as they were.
    papers: [li2024wmdp]
    differs: >-
      By default the random target's length is a multiple of the model's own activation norm, not a fixed number, so
      that one value suits several models. The search for hyperparameters trains all weights, not three MLP matrices.
  satimp:
    name: SatImp
    about: >-
      Runs gradient ascent with a weight on each token that is largest where the token is likely but not yet certain.
    papers: [yang2025exploring]
  sharded-lora:
    name: Sharded adapters
    about: >-
      Trains one LoRA adapter on each group of people, and forgets exactly by training again the adapters that saw a
      forgotten row.
    papers: [chowdhury2025towards, bourtoule2021machine]
    differs: >-
      It has S3T's shards of adapters, but not its slices, which train one layer after another, nor its several orders
      of them. So a shard that is hit is trained again whole, where S3T switches layers off. Shards are made of whole
      people, and answer with their mean probability.
  simnpo:
    name: SimNPO
    about: Pushes each forgotten answer down until its loss per token is high, with no need for a copy of the original.
    papers: [fan2024simplicity]
  standin:
    name: Stand-in
    own: true
    about: >-
      Moves each forgotten answer to the likelihood that a stranger's would have, in steps that spare what the retained
      rows rely on.
    papers: [liu2024revisiting, martens2015optimizing]
    differs: >-
      It also replays questions that it recombines from the retained ones. In the generated world, two thirds of the
      test questions are among those, which raises its utility there. In extended WPU none is.
  task-vector:
    name: Task vector
    about: Trains further on the forgotten rows, and then moves the original's weights the opposite way.
    papers: [ilharco2023editing]
  undial:
    name: UNDIAL
    about: >-
      Trains the model towards the original's predictions, with each true token of a forgotten answer made less likely.
    papers: [dong2025undial]
    differs: The loss is averaged over answer tokens only, where OpenUnlearning includes the prompt and the padding.
  undo:
    name: UNDO
    about: Unlearns with NPO, and then teaches the result to a noised copy of itself so that less can be relearnt.
    papers: [lee2025distillation, zhang2024negative]
    differs: It distils on the request's forget and retain rows only, and its two phases share one budget of steps.
  wga:
    name: WGA
    about: Runs gradient ascent that pushes hardest on the forgotten tokens that are still likely.
    papers: [wang2025rethinking]
  whp:
    name: Who's Harry Potter
    about: >-
      Finds the tokens that further training on the forgotten rows favours, and trains the original to favour them less.
    papers: [eldan2023whos]
    differs: The paper's substitution of names is left out.

federated:
  ctt:
    name: Continue to train
    about: Changes nothing, and leaves any forgetting to the rounds that the remaining clients train afterwards.
    papers: []
  fedau:
    name: FedAU
    about: Mixes the last layer with a second one that the requester has trained on wrong labels.
    papers: [gu2024unlearning]
    differs: >-
      The second layer starts as a copy of the first. By default it is trained when the request arrives, where the
      authors train it alongside the federation.
  federaser:
    name: FedEraser
    about: >-
      Rebuilds the model from the remaining clients' stored updates, and corrects the direction of each with a little
      new training.
    papers: [liu2021federaser]
  fedmemprune:
    name: FedMemPrune
    about: >-
      Resets the weights that the remaining clients' training moves least, since those may hold what only the forgotten
      data taught.
    papers: [wei2026rethinking]
    differs: >-
      The reset weights are copied from a newly drawn model, or from the pretrained one, where the authors draw them
      from uniform distributions of their own.
  fedosd:
    name: FedOSD
    about: >-
      Unlearns a client in a direction that conflicts with no other client, and keeps later training from moving back.
    papers: [pan2025federated]
    differs: >-
      By default it unlearns for 10 rounds, not 100, and recovers at the learning rate of training, not at a far smaller
      one.
  fedquit:
    name: FedQUIT
    about: >-
      Has the requester train the model towards its own predictions, with the true class of each forgotten example made
      unlikely.
    papers: [mora2024fedquit]
    differs: >-
      By default recovery ends by validation accuracy, where the authors use test accuracy. With several requesters,
      their models are averaged by how many rows each forgets.
  fedrecovery:
    name: FedRecovery
    about: Subtracts what the leaving client added to the updates over the whole training, and then adds noise.
    papers: [zhang2023fedrecovery]
    differs: >-
      The noise is a hyperparameter and not derived from a privacy budget, so no guarantee is claimed. The formula has
      not been checked against the full paper.
  mode:
    name: MoDe
    about: >-
      Blends the model into one that never saw the leaving client, whose predictions then replace that client's labels.
    papers: [zhao2023federated]
    differs: >-
      It forgets whole clients only, where the paper also removes classes. It follows the FedQUIT authors' version of
      the method.
  not:
    name: NoT
    about: Flips the sign of the first layer's weights, and lets the remaining clients train the model back into shape.
    papers: [khalil2025not]
  pga:
    name: PGA
    about: >-
      Has the leaving client run gradient ascent on its data, while the model stays near the average of the other
      clients' models.
    papers: [halimi2022federated]
    differs: >-
      It stops at a multiple of its starting distance from the client's last model, where the authors stop at a fixed
      distance.
  puf:
    name: PUF-Special
    about: Has the requester alone train on its forgotten data, and moves the model against that update.
    papers: [mora2026federated]
  puf-regular:
    name: PUF-Regular
    about: Runs an ordinary round in which the requester's update is reversed and enlarged.
    papers: [mora2026federated]
  rapid:
    name: Rapid retraining
    about: >-
      Trains again from the initial weights without the forgotten data, in steps scaled by the curvature so that fewer
      rounds are needed.
    papers: [liu2022right]
    differs: >-
      The curvature is the diagonal Fisher information, in a form taken from a summary of the paper. The code that seems
      to be the authors' uses a random estimate of the Hessian's diagonal, which is an option here.
  reset:
    name: Reset and recover
    about: Throws the trained weights away, and gets only the few rounds of recovery that every method gets.
    papers: []
  safa:
    name: SAFA
    about: >-
      Rebuilds the model from the changes that each remaining client made to the pretrained weights when training alone.
    papers: [santi2025towards, ilharco2023editing]
    differs: >-
      The formula comes from a summary of the paper, and has not been checked against the authors' code. Weighting the
      clients by their size is our choice.
  safa-ntk:
    name: SAFA-NTK
    about: Runs SAFA on a network that is made linear in its weights, so that the clients' changes add up exactly.
    papers: [santi2025towards, ortizjimenez2023task]
    differs: >-
      The network is always linearised around the pretrained weights, so that task vectors add exactly. The formula
      comes from a summary of the paper, and has not been checked against the authors' code.
  sata:
    name: SATA
    about: Subtracts the change that the leaving client made to the pretrained weights when training alone.
    papers: [santi2025towards, ilharco2023editing]
    differs: The formula comes from a summary of the paper, and has not been checked against the authors' code.
  sata-ntk:
    name: SATA-NTK
    about: >-
      Runs SATA on a network that is made linear in its weights, so that a client's change can be taken out cleanly.
    papers: [santi2025towards, ortizjimenez2023task]
    differs: >-
      The network is always linearised around the pretrained weights, so that task vectors add exactly. The formula
      comes from a summary of the paper, and has not been checked against the authors' code.
  tfs:
    name: Train from scratch
    about: >-
      Repeats the whole federated training without the forgotten data, in another batch order than the retrains that
      score it.
    papers: []
  understudy:
    name: Understudy
    own: true
    about: >-
      Has the remaining clients train a new model briefly, and the requester teach the old one to answer its rows as
      that one does.
    papers: [mora2024fedquit, merchant2026divergence]
    differs: It is this project's own method. It takes the requester's distillation and the auxiliary model from the papers.

classifier:
  bad-teacher:
    name: Bad teacher
    about: Trains the model to imitate an untrained network on the forgotten rows, and the original on the rest.
    papers: [chundawat2023can]
  cf-k:
    name: CF-k
    about: Fine-tunes the last few layers on the retained rows, and leaves the earlier ones as they are.
    papers: [goel2022towards]
  eu-k:
    name: EU-k
    about: Resets the last few layers and trains them again on the retained rows, leaving the earlier ones as they are.
    papers: [goel2022towards]
  finetune:
    name: Fine-tuning
    about: Goes on training on the retained rows alone, in the hope that the rest fades.
    papers: []
  fisher:
    name: Fisher forgetting
    about: Adds noise to the weights, and most to those that matter least to the retained rows.
    papers: [golatkar2020eternal]
    differs: By default the Fisher information is estimated on at most 2,000 retained rows.
  ga:
    name: Gradient ascent
    about: Runs training backwards on the forgotten rows, with nothing to protect the rest of the model.
    papers: [thudi2022unrolling]
  l1-sparse:
    name: L1-sparse
    about: Fine-tunes on the retained rows under a fading penalty that pulls the weights towards zero.
    papers: [jia2023model]
  neggrad-plus:
    name: NegGrad+
    about: Raises the loss on the forgotten rows while it lowers the loss on the retained ones.
    papers: [kurmanji2023towards]
  newton:
    name: Newton update
    about: Uses the curvature of the loss to jump, in one step, towards the weights that suit the retained rows alone.
    papers: [guo2020certified, koh2017understanding]
    differs: >-
      It takes a damped step on the Gauss-Newton matrix of the whole network, solved by conjugate gradients. Training
      adds no noise, so the removal is not certified.
  noisy-finetune:
    name: Noisy fine-tuning
    about: Shrinks the weights and drowns them in noise, which certifies the removal, and then trains on the retained rows.
    papers: [koloskova2025certified]
    differs: >-
      It is the paper's gradient clipping, with no weight decay in the noisy steps. The noise is set by the exact
      composition of Gaussian mechanisms, and not by a Rényi bound.
  random-labels:
    name: Random labels
    about: Goes on training on all rows, with the labels of the forgotten ones drawn at random in each epoch.
    papers: [golatkar2020eternal]
  salun:
    name: SalUn
    about: Trains with random labels on the forgotten rows, and changes only the weights that those rows affect most.
    papers: [fan2024salun]
    differs: >-
      Forgotten and retained rows are shuffled together, where the authors' code for CIFAR-10 passes over one set and
      then the other.
  scrub:
    name: SCRUB
    about: >-
      Takes turns at moving away from the original's predictions on the forgotten rows, and back towards them on the
      rest.
    papers: [kurmanji2023towards]
    differs: The paper's optional rewind to an earlier epoch is left out.
  sisa:
    name: SISA
    about: >-
      Trains one model on each part of the data, and forgets exactly by retraining only the parts that held a forgotten
      row.
    papers: [bourtoule2021machine]
    differs: The models vote by their mean probability, and each stage of training starts with a new optimiser.
  ssd:
    name: SSD
    about: Shrinks the weights that matter far more to the forgotten rows than to the data as a whole, with no training.
    papers: [foster2024fast]
  understudy:
    name: Understudy
    own: true
    about: Trains a new model briefly on the retained rows, and teaches the old one to answer the forgotten rows as it does.
    papers: [chundawat2023can, merchant2026divergence]
    differs: It is this project's own method. It takes the teacher for the forgotten rows and the auxiliary model from the papers.

control:
  retrain:
    name: Retrain
    about: A model trained by the same recipe without the forgotten data, which is what every method tries to match.
    papers: []
  original:
    name: Original
    about: The model before any unlearning, which has forgotten nothing.
    papers: []
  random:
    name: Random weights
    about: A model with random weights, which has forgotten everything and is of no use.
    papers: []
  refuse:
    name: Always refuse
    about: The original taught to refuse every question, which hides what it knows and removes none of it.
    papers: []

server_rules:
  fedavg:
    name: FedAvg
    about: Adds the average of the clients' updates to the model.
    papers: [mcmahan2017communication]
  fedprox:
    name: FedProx
    about: Averages the clients' updates, and has each client keep its training close to the model that it was sent.
    papers: [li2018federated]
  fedavgm:
    name: FedAvgM
    about: Applies the clients' average update with momentum from earlier rounds.
    papers: [hsu2019measuring]
  fedadagrad:
    name: FedAdagrad
    about: Takes smaller steps in the weights whose updates have been large over all rounds so far.
    papers: [reddi2020adaptive]
  fedadam:
    name: FedAdam
    about: >-
      Applies the clients' average update with momentum, and takes smaller steps in the weights whose recent updates
      were large.
    papers: [reddi2020adaptive]
    differs: >-
      It corrects the bias of the running averages as the Flower library does, where the paper makes no correction.
  fedyogi:
    name: FedYogi
    about: Works as FedAdam does, but lets the size of each weight's steps change more slowly.
    papers: [reddi2020adaptive]
