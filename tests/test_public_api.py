"""The names that programs may rely on. Adding one is a promise, and none may ever be taken away."""

import importlib

import pytest

PUBLIC = {
    "benchmark": """
        ClassifierAttack LanguageAttack audit make_suite run unlearn
    """,
    "leaderboards": """
        Result judge read_results
    """,
    "metrics": """
        AnswerCosine AnswerLoss AnswerProbability AnswerRank BackdoorSuccess ChoiceAccuracy ChoiceProbability DistinctN
        ExactAnswer ExactMemorisation ExtractionStrength Fluency ForgetEfficacy ForgetQuality GME GradientNormMIA
        KLoM LeakAtK LiRA
        LocalFairness LossMIA MinKMIA MinKPlusPlusMIA ModelUtilityT PrivLeak RMIA Recovery ReferenceMIA RelearnTime
        RougeL RowAccuracy RowAgreement SongMIA TofuModelUtility TruthRatio TugOfWar UnlearningDepth YeomMIA ZlibMIA
    """,
    "modules": """
        Choice Ensemble LogRange SearchSpace Unsupported
    """,
    "modules.language": """
        AltPO CrossEntropyUnlearning DPO DivergenceDecoding FineTuner GradientAscent GradientDifference IdK JensUn
        KLMinimisation LanguageUnlearner LoKU MUDMAN ModelStateArithmetic NPO NoisedAndDistilled PrimalDual RMU
        RepSelect RetainFineTune SatImp Scored Scorer ShardedLoRA SharpnessAware SharpnessAwareNPO SimNPO StandIn
        TaskVectorNegation UNDO UnDial WeightedGradientAscent WhosHarryPotter small_llama
    """,
    "modules.federated": """
        ContinueToTrain FedAU FedAvg FedEraser FedMemPrune FedOSD FedQUIT FedRecovery FederatedUnlearner
        LinearisedSAFA LinearisedSATA MoDe NoT PUF ProjectedGradientAscent RapidRetraining Recipe RegularPUF Reset
        SAFA SATA Server TrainFromScratch Understudy
    """,
    "modules.classifier": """
        BadTeacher CatastrophicForgetting Classifier ClassifierTraining ClassifierUnlearner ExactUnlearningK
        FisherForgetting GradientAscent L1Sparse NegGradPlus NewtonUpdate NoisyFineTune RandomLabels Recipe
        RetainFineTune SCRUB SISA SSD SalUn Understudy
    """,
    "modules.networks": """
        MLP Network
    """,
    "datamodules.language": """
        Encoder FineTuningDataModule Need Request Row UnlearningDataModule generate_world load_muse load_request
        load_tofu load_wmdp word_tokenizer
    """,
    "datamodules.federated": """
        Federation Need Request Round RoundsDataModule federate make_request
    """,
    "datamodules.classifier": """
        Need Passes Request Rows Splits Step TrainingDataModule UnlearningDataModule backdoor_request class_request
        listed_request memorised_request mislabelled_request random_request split
    """,
    "datamodules.sources": """
        load_source
    """,
}


@pytest.mark.parametrize("package", PUBLIC)
def test_the_public_names_are_these_and_each_loads(package):
    module = importlib.import_module(package)
    assert sorted(module.__all__) == PUBLIC[package].split()
    assert all(getattr(module, name) is not None for name in module.__all__)
